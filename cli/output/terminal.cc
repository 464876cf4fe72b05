#include "cli/output/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<>& output_state() {
  static Result<> state;
  return state;
}

int& status_state() {
  static int status = 0;
  return status;
}

std::string& live_text() {
  static std::string text;
  return text;
}

// Everything goes out in one write, so that nothing flickers.
void redraw(const std::string& above, std::string live) {
  const auto shown = std::ranges::count(live_text(), '\n');
  live_text() = std::move(live);
  (void)platform::write_all(STDERR_FILENO,
                            (shown > 0 ? fmt::format("\x1b[{}F\x1b[J", shown) : "") + above + live_text());
}

}  // namespace

void print(std::string_view line) {
  print_bytes(core::printable(line) + "\n");
}

void print_bytes(std::string_view bytes) {
  if (output_state()) output_state() = at("standard output", platform::write_all(STDOUT_FILENO, bytes));
}

Result<> check_output() {
  return output_state();
}

void set_exit_status(int status) {
  status_state() = status;
}

int exit_status() {
  return status_state();
}

void note(std::string_view line) {
  redraw(core::printable(line) + "\n", live_text());
}

void show_live(const core::Strings& lines) {
  constexpr size_t kMaxLines = 16;
  std::string text;
  for (size_t index = 0; index < std::min(lines.size(), kMaxLines); ++index) text += lines[index] + "\n";
  if (text != live_text()) redraw("", text);
}

size_t live_width() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || platform::environment_variable("TERM") == "dumb") return 0;
  return (size.ws_col > 0 ? size.ws_col : 80) - 1;
}

void warn(std::string_view line) {
  note(fmt::format("warning: {}", line));
}

void add_failure(Result<>& outcome, const Error& error) {
  if (!outcome) print_error(outcome.error());
  outcome = Failure(error);
}

void print_error(const Error& error) {
  note("error: " + describe(error));
}

std::string describe(const Error& error) {
  std::string text = error.cause;
  if (!error.place.empty()) text += "\n  where:  " + error.place;
  if (!error.output.empty()) text += "\n  its last lines:\n    | " + core::join(error.output, "\n    | ");
  if (!error.remedy.empty()) text += "\n  remedy: " + error.remedy;
  return text;
}

std::string table(const std::vector<core::Strings>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const core::Strings& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  core::Strings lines;
  for (const core::Strings& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t column = 0; column < row.size(); ++column)
      line += row[column] + std::string(widths[column] - row[column].size() + 2, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return core::join(lines, "\n");
}

std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return seconds < 60 ? fmt::format("{:.1f} s", seconds) : fmt::format("{} min {} s", whole / 60, whole % 60);
}

std::string local_time(int64_t unix_ms) {
  const std::time_t seconds = unix_ms / 1000;
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&seconds, &parts))};
}

}  // namespace sparkd::cli
