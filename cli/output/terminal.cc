#include "cli/output/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/assets/asset.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

struct TerminalState {
  Result<> output;
  int exit_status = 0;
  std::string live_text;
};

TerminalState& terminal_state() {
  static TerminalState state;
  return state;
}

// Everything goes out in one write, so that nothing flickers.
void redraw(const std::string& above, std::string live) {
  const auto shown = std::ranges::count(terminal_state().live_text, '\n');
  terminal_state().live_text = std::move(live);
  (void)platform::write_all(
      STDERR_FILENO, (shown > 0 ? fmt::format("\x1b[{}F\x1b[J", shown) : "") + above + terminal_state().live_text);
}

}  // namespace

void print(std::string_view line) {
  print_bytes(core::printable(line) + "\n");
}

void print_bytes(std::string_view bytes) {
  Result<>& output = terminal_state().output;
  if (output) output = at("standard output", platform::write_all(STDOUT_FILENO, bytes));
}

Result<> check_output() {
  return terminal_state().output;
}

void set_exit_status(int status) {
  terminal_state().exit_status = status;
}

int exit_status() {
  return terminal_state().exit_status;
}

void note(std::string_view line) {
  redraw(core::printable(line) + "\n", terminal_state().live_text);
}

void show_live(const core::Strings& lines) {
  constexpr size_t kMaxLines = 16;
  std::string text;
  for (size_t index = 0; index < std::min(lines.size(), kMaxLines); ++index) text += lines[index] + "\n";
  if (text != terminal_state().live_text) redraw("", text);
}

size_t live_width() {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || platform::environment_variable("TERM") == "dumb") return 0;
  return (size.ws_col > 0 ? size.ws_col : 80) - 1;
}

// The width of other characters depends on the terminal.
std::string live_line(std::string_view text, size_t width) {
  std::string line = core::replace_all(core::printable(text), "█", "=");
  for (const char* part : {"▏", "▎", "▍", "▌", "▋", "▊", "▉"}) line = core::replace_all(line, part, " ");
  std::ranges::replace_if(line, [](char it) { return it < ' ' || it > '~'; }, '?');
  return line.substr(0, width);
}

std::string progress_bar(const std::string& node, const v1::Transfer& transfer, size_t width) {
  constexpr size_t kFiguresWidth = 44;
  std::string right = core::figures_of(transfer);
  if (transfer.total_bytes() > 0) {
    const size_t cells = std::clamp<size_t>(width / 6, 5, 30);
    const size_t full = std::min(transfer.done_bytes(), transfer.total_bytes()) * cells / transfer.total_bytes();
    right = fmt::format("[{:<{}}] {:<{}}", std::string(full, '='), cells, right, width >= 100 ? kFiguresWidth : 0);
  }
  std::string left = live_line(node + "  " + transfer.doing(), std::string::npos);
  const size_t room = width - std::min(width, right.size() + 1);
  if (left.size() > room) left = room > 2 ? left.substr(0, room - 2) + ".." : "";
  return std::string(core::trim(left + " " + right).substr(0, width));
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

std::string or_dash(const std::string& text) {
  return text.empty() ? "-" : text;
}

std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return seconds < 60 ? fmt::format("{:.1f} s", seconds) : fmt::format("{} min {} s", whole / 60, whole % 60);
}

std::string span_text(double seconds) {
  const auto minutes = std::llround(seconds / 60);
  if (minutes < 1) return fmt::format("{:.0f} s", seconds);
  if (minutes < 60) return fmt::format("{} min", minutes);
  return fmt::format("{} h{}", minutes / 60, minutes % 60 > 0 ? fmt::format(" {} min", minutes % 60) : "");
}

std::string rough_duration_text(double seconds) {
  return seconds < 30 ? "under a minute" : "about " + span_text(seconds);
}

std::string local_time(int64_t unix_ms) {
  const std::time_t seconds = unix_ms / 1000;
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", ::localtime_r(&seconds, &parts))};
}

}  // namespace sparkd::cli
