#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/metrics/measures.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// Collects the series of one scrape, so that those of what is gone vanish with it, and writes them with prometheus-cpp.
// Our own names get the prefix `sparkd_`; one that ends in `_total` is a counter, and any other a gauge. A repeat of a
// series is dropped. Pure; any thread.
class Series {
 public:
  using Amounts = google::protobuf::RepeatedPtrField<v1::Amount>;

  Series();
  ~Series();

  template <typename Number>
  void add(const std::string& name, const char* help, const Labels& labels, Number value) {
    add_value(name, help, labels, static_cast<double>(value));
  }
  template <typename Number>
  void add_if(bool known, const std::string& name, const char* help, const Labels& labels, Number value) {
    if (known) add(name, help, labels, value);
  }
  // Adds one series for each amount, with the amount's name as the value of `label`.
  void add_each(const std::string& name, const char* help, Labels labels, const char* label, const Amounts& amounts);
  void add_histogram(const std::string& name, const char* help, const Labels& labels, const Histogram& histogram);

  // Adds the families of all engines under their own names. A scrape has one type for each name, so families that
  // disagree about a name are written untyped. Parts of a histogram or a summary that make no sense are dropped.
  void add_relayed(const std::vector<const Family*>& families);

  // Returns the scrape, sorted by name.
  std::string text() &&;

 private:
  void add_value(const std::string& name, const char* help, const Labels& labels, double value);

  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace sparkd::core
