#include "platform/tar_stream.h"

#include <utility>

namespace sparkd::platform {
namespace {

constexpr size_t kBlock = 512;

// A header gives the size in octal, or else in base 256 after a first byte with its top bit set.
uint64_t size_in(std::string_view header) {
  const std::string field(header.substr(124, 12));
  if (field[0] < '\x80') return std::strtoull(field.c_str(), nullptr, 8);
  uint64_t size = 0;
  for (const unsigned byte : field.substr(4)) size = (size << 8U) | byte;
  return size;
}

}  // namespace

bool TarStream::begin_entry() {
  constexpr size_t kTypeAt = 156;
  constexpr uint64_t kMaxExtensionBytes = 1'048'576;
  const std::string_view header = std::string_view(held_).substr(header_at_);
  entry_.name = header.substr(0, std::min<size_t>(header.find('\0'), 100));
  entry_.size = std::exchange(next_size_, std::nullopt).value_or(size_in(header));
  left_ = (entry_.size + kBlock - 1) / kBlock * kBlock;
  in_extension_ = header[kTypeAt] == 'x' && entry_.size <= kMaxExtensionBytes;
  if (in_extension_) return true;
  header_at_ = 0;
  return reader_(entry_, std::exchange(held_, {}), true, left_ == 0);
}

// A record of an extended header is LENGTH KEY=VALUE, and a line feed.
void TarStream::end_extension() {
  constexpr std::string_view kKey = " size=";
  if (const size_t at = held_.find(kKey, header_at_ + kBlock); at != std::string::npos)
    next_size_ = std::strtoull(&held_[at + kKey.size()], nullptr, 10);
  header_at_ = held_.size();
}

bool TarStream::feed(std::string_view data) {
  while (!data.empty()) {
    const bool in_header = left_ == 0;
    const std::string_view piece = data.substr(0, in_header ? header_at_ + kBlock - held_.size() : left_);
    data.remove_prefix(piece.size());
    if (in_header) {
      if (held_.append(piece).size() < header_at_ + kBlock) continue;
      if (!begin_entry()) return false;
    } else {
      left_ -= piece.size();
      if (in_extension_) held_ += piece;
      if (!in_extension_ && !reader_(entry_, piece, false, left_ == 0)) return false;
    }
    if (left_ == 0 && in_extension_) end_extension();
  }
  return true;
}

}  // namespace sparkd::platform
