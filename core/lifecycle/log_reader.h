#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace re2 {
class RE2;
}

namespace sparkd::core {

// Sums an engine's log up by the rules in its release. The first rule that a line matches is the one that counts.
class LogReader {
 public:
  static constexpr int kMaxFindings = 24;

  explicit LogReader(const google::protobuf::RepeatedPtrField<v1::LogRule>& rules);
  ~LogReader();

  // Whether the summary has changed.
  bool read(std::string_view line);
  void start_over() { summary_.Clear(); }
  const v1::LogSummary& summary() const { return summary_; }

 private:
  bool add_finding(const v1::LogRule& rule, std::string value);

  std::vector<std::pair<v1::LogRule, std::unique_ptr<re2::RE2>>> rules_;
  v1::LogSummary summary_;
};

}  // namespace sparkd::core
