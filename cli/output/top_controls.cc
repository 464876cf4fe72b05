#include "cli/output/top_controls.h"

#include <algorithm>

#include <fmt/core.h>

namespace sparkd::cli {
namespace {

constexpr int kLinesAboveDeployments = 3;

// Breaks long lines, since a cause or a remedy must be read to its end.
core::Strings wrapped_lines(const std::string& text, size_t columns) {
  core::Strings lines;
  for (const std::string& line : core::split(core::replace_all(core::printable(text), "\t", " "), '\n')) {
    lines.emplace_back();
    for (size_t at = 0, column = 0; at < line.size(); ++column) {
      if (column > 0 && column % columns == 0) lines.emplace_back();
      const size_t length = core::utf8_length(std::string_view(line).substr(at));
      lines.back() += line.substr(at, length);
      at += length;
    }
  }
  return lines;
}

}  // namespace

void TopControls::set_deployments(core::Strings names) {
  names_ = std::move(names);
  if (core::has(names_, selected_)) return;
  selected_ = names_.empty() ? "" : names_.front();
  asked_.reset();
  view_ = View::kCluster;
}

void TopControls::move(int lines) {
  if (view_ != View::kCluster || std::abs(lines) > 1 || names_.empty()) {
    scroll_ += view_ == View::kLogs ? -lines : lines;
    return;
  }
  const int last = static_cast<int>(names_.size()) - 1;
  const int index =
      std::clamp(static_cast<int>(std::ranges::find(names_, selected_) - names_.begin()) + lines, 0, last);
  selected_ = names_[index];
  const int line = kLinesAboveDeployments + index;
  scroll_ = std::max(std::min(scroll_, index), line + 1 - page_);
}

std::optional<TopControls::Action> TopControls::press(const std::string& key) {
  told_.clear();
  if (const std::optional<Action> asked = std::exchange(asked_, {})) return key == "y" ? asked : std::nullopt;
  if (key == "q" && view_ == View::kCluster) return Action::kQuit;
  const auto show = [&](View view) {
    view_ = view;
    scroll_ = 0;
  };
  if (key == "q" || key == "escape") show(View::kCluster);
  if (key == "up" || key == "k") move(-1);
  if (key == "down" || key == "j") move(1);
  if (key == "page-up") move(-std::max(page_, 2));
  if (key == "page-down" || key == " ") move(std::max(page_, 2));
  if (selected_.empty()) return std::nullopt;
  if (key == "l") show(View::kLogs);
  if (key == "w") show(View::kWhy);
  if (key == "r") asked_ = Action::kRestart;
  if (key == "s") asked_ = Action::kStop;
  return std::nullopt;
}

std::string TopControls::footer(size_t columns) const {
  constexpr size_t kColumnsForWords = 66;
  if (asked_) return fmt::format("sparkd {} {}? [y/N]", asked_ == Action::kStop ? "stop" : "restart", selected_);
  if (!told_.empty()) return told_;
  if (selected_.empty()) return "q quits";
  if (columns < kColumnsForWords) return "↑↓ l w r s q";
  if (view_ == View::kCluster) return "↑↓ select  l logs  w why  r restart  s stop  space more  q quits";
  return fmt::format("sparkd {} {}  ↑↓ scroll  {}  r restart  s stop  q back", view_ == View::kLogs ? "logs -f" : "why",
                     selected_, view_ == View::kLogs ? "w why" : "l logs");
}

std::string TopControls::frame(const std::string& text, size_t columns, size_t rows) {
  const core::Strings lines = view_ == View::kCluster ? core::split(text, '\n') : wrapped_lines(text, columns);
  const core::Strings below = wrapped_lines(footer(columns), columns);
  page_ = std::max(1, static_cast<int>(rows) - 1 - static_cast<int>(below.size()));
  const int hidden = std::max(0, static_cast<int>(lines.size()) - page_);
  scroll_ = std::clamp(scroll_, 0, hidden);
  const auto first = lines.begin() + (view_ == View::kLogs ? hidden - scroll_ : scroll_);
  core::Strings shown(first, first + (std::ssize(lines) - hidden));
  const auto after = lines.end() - first - std::ssize(shown);
  shown.push_back(after > 0 ? fmt::format("… and {}", core::count_of(after, "more line")) : "");
  shown.insert(shown.end(), below.begin(), below.end());
  return core::join(shown, "\n");
}

}  // namespace sparkd::cli
