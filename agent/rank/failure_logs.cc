#include "agent/rank/failure_logs.h"

#include <map>

#include "core/model/names.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

// Each further line is a time in nanoseconds, a blank, and the text.
constexpr const char* kHeading = "sparkd log 1";

}  // namespace

Result<> FailureLogs::keep(const std::string& attempt, const LogLines& lines) const {
  TRY(core::check_name(attempt, "attempt"));
  std::multimap<std::filesystem::file_time_type, Path> by_age;
  for (const std::string& name : platform::list_folder(folder_)) {
    std::error_code gone;
    by_age.emplace(std::filesystem::last_write_time(folder_ / name, gone), folder_ / name);
  }
  for (; by_age.size() >= kMaxKept; by_age.erase(by_age.begin())) TRY(platform::remove_tree(by_age.begin()->second));
  std::string text = kHeading;
  for (const v1::LogLine& line : lines) text += fmt::format("\n{} {}", line.unix_ns(), line.text());
  TRY(platform::make_folder(folder_ / attempt));
  return platform::write_file(folder_ / attempt / "log", text);
}

Result<LogLines> FailureLogs::read(const std::string& attempt) const {
  TRY(core::check_name(attempt, "attempt"));
  const core::Strings rows = core::split(platform::read_file(folder_ / attempt / "log").value_or(""), '\n');
  if (rows.front() != kHeading)
    return fail(
        "the node has no log of that failure",
        fmt::format("it keeps those of its last {}, where the rank had started and the disk had room", kMaxKept));
  LogLines lines;
  for (size_t row = 1; row < rows.size(); ++row) {
    const size_t blank = rows[row].find(' ');
    lines.emplace_back().set_unix_ns(core::to_integer(rows[row].substr(0, blank)).value_or(0));
    lines.back().set_text(rows[row].substr(blank + 1));
  }
  return lines;
}

}  // namespace sparkd::agent
