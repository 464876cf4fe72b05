#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/metrics/measures.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::daemon {

// Collects our own series for one scrape, so that those of what is gone vanish with it. Names get the prefix `sparkd_`.
// One that ends in `_total` is a counter, and any other a gauge. A repeat of a series is dropped.
class Series {
 public:
  using Amounts = google::protobuf::RepeatedPtrField<v1::Amount>;

  Series();
  ~Series();

  template <typename Number>
  void add(const std::string& name, const char* help, const core::Labels& labels, Number value) {
    add_value(name, help, labels, static_cast<double>(value));
  }
  template <typename Number>
  void add_if(bool known, const std::string& name, const char* help, const core::Labels& labels, Number value) {
    if (known) add(name, help, labels, value);
  }
  // With each amount's name as the value of `label`.
  void add_each(const std::string& name, const char* help, core::Labels labels, const char* label,
                const Amounts& amounts);
  void add_histogram(const std::string& name, const char* help, const core::Labels& labels,
                     const core::Histogram& histogram);

  std::string text() const;

 private:
  void add_value(const std::string& name, const char* help, const core::Labels& labels, double value);

  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace sparkd::daemon
