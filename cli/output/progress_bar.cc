#include "cli/output/progress_bar.h"

#include <algorithm>

#include "core/assets/asset.h"

namespace sparkd::cli {

std::string progress_bar(const std::string& node, const v1::Transfer& transfer, size_t width) {
  constexpr size_t kFiguresWidth = 44;
  std::string right = core::figures_of(transfer);
  if (transfer.total_bytes() > 0) {
    const size_t cells = std::clamp<size_t>(width / 6, 5, 30);
    const size_t full = std::min(transfer.done_bytes(), transfer.total_bytes()) * cells / transfer.total_bytes();
    right = fmt::format("[{:<{}}] {:<{}}", std::string(full, '='), cells, right, width >= 100 ? kFiguresWidth : 0);
  }
  std::string left = core::printable(node + "  " + transfer.doing());
  std::ranges::replace_if(left, [](char it) { return it < ' ' || it > '~'; }, '?');
  const size_t room = width - std::min(width, right.size() + 1);
  if (left.size() > room) left = room > 2 ? left.substr(0, room - 2) + ".." : "";
  return std::string(core::trim(left + " " + right).substr(0, width));
}

}  // namespace sparkd::cli
