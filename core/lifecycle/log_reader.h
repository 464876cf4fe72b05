#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace re2 {
class RE2;
}

namespace sparkd::core {

// Sums up an engine's log by the rules in its release. The first rule that a line matches counts. Pure; one thread at a
// time.
class LogReader {
 public:
  static constexpr int kMaxFindings = 24;

  explicit LogReader(const google::protobuf::RepeatedPtrField<v1::LogRule>& rules);
  ~LogReader();

  // Returns whether the summary has changed.
  bool read(std::string_view line, int64_t unix_ms = 0);
  // Reads a line that is still being drawn.
  void read_bar(std::string_view line, int64_t unix_ms);
  void start_over() { summary_.Clear(); }
  const v1::LogSummary& summary() const { return summary_; }

 private:
  // Returns nothing if no rule matches.
  std::optional<bool> apply_rules(const std::string& text, int64_t unix_ms);
  bool add_finding(const v1::LogRule& rule, std::string value);

  std::vector<std::pair<v1::LogRule, std::unique_ptr<re2::RE2>>> rules_;
  v1::LogSummary summary_;
};

}  // namespace sparkd::core
