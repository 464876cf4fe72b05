#include "core/lifecycle/log_reader.h"

#include <re2/re2.h>

#include "core/fabric/nccl_probe.h"
#include "core/model/startup.h"
#include "core/text/text.h"

namespace sparkd::core {

LogReader::LogReader(const google::protobuf::RepeatedPtrField<v1::LogRule>& rules) {
  for (const v1::LogRule& rule : rules) rules_.emplace_back(rule, std::make_unique<RE2>(rule.pattern(), RE2::Quiet));
}

LogReader::~LogReader() = default;

bool LogReader::read(std::string_view line, int64_t unix_ms) {
  if (const auto result = summary_.has_nccl() ? std::nullopt : parse_nccl_probe_line(line)) {
    *summary_.mutable_nccl() = *result;
    summary_.set_nccl_unix_ms(unix_ms);
    return true;
  }
  constexpr size_t kMaxLineLength = 16384;
  const bool had_bar = !summary_.bar().empty();
  summary_.clear_bar();
  return apply_rules(printable(line.substr(0, kMaxLineLength)), unix_ms).value_or(false) || had_bar;
}

void LogReader::read_bar(std::string_view line, int64_t unix_ms) {
  std::string text = printable(line);
  summary_.set_bar(apply_rules(text, unix_ms) ? "" : std::move(text));
}

std::optional<bool> LogReader::apply_rules(const std::string& text, int64_t unix_ms) {
  for (const auto& [rule, pattern] : rules_) {
    std::string value;
    if (!RE2::Extract(text, *pattern, rule.value(), &value)) continue;
    const std::string before = summary_.SerializeAsString();
    if (rule.has_start_phase()) add_mark(*summary_.mutable_marks(), rule.start_phase(), unix_ms);
    if (rule.kind() != v1::LogRule::PHASE) return add_finding(rule, std::move(value));
    summary_.set_phase(rule.subject());
    summary_.clear_percent();
    if (const auto percent = to_integer(value); percent >= 0 && percent <= 100)
      summary_.set_percent(static_cast<uint32_t>(*percent));
    return summary_.SerializeAsString() != before;
  }
  return std::nullopt;
}

bool LogReader::add_finding(const v1::LogRule& rule, std::string value) {
  // A long value is cut at a blank, since half a secret could not be masked.
  constexpr size_t kMaxValueLength = 240;
  if (value.size() > kMaxValueLength) value = value.substr(0, value.rfind(' ', kMaxValueLength) + 1) + "…";
  const auto same = [&](const v1::Finding& it) { return it.subject() == rule.subject() && it.value() == value; };
  // A line that comes for each layer must leave room for the other subjects.
  constexpr int kMaxOfASubject = 6;
  if (summary_.findings_size() >= kMaxFindings ||
      std::ranges::count(summary_.findings(), rule.subject(), &v1::Finding::subject) >= kMaxOfASubject ||
      std::ranges::any_of(summary_.findings(), same))
    return false;
  v1::Finding& finding = *summary_.add_findings();
  finding.set_subject(rule.subject());
  finding.set_value(value);
  finding.set_fallback(rule.kind() == v1::LogRule::FALLBACK);
  return true;
}

}  // namespace sparkd::core
