#include "core/derive/gguf.h"

#include <array>

namespace sparkd::core {
namespace {

constexpr uint64_t kGgufFloat = 6;
constexpr uint64_t kGgufString = 8;
constexpr uint64_t kGgufArray = 9;
constexpr uint64_t kGgufDouble = 12;
// The width of each type's values, by the type's number.
constexpr std::array<size_t, 13> kGgufWidths{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// Once a read has passed the end, every later one gives nothing.
class GgufCursor {
 public:
  explicit GgufCursor(std::string_view bytes) : rest_(bytes) {}

  bool ended() const { return ended_; }
  size_t left() const { return rest_.size(); }
  std::string_view take(uint64_t count) {
    ended_ = ended_ || count > rest_.size();
    if (ended_) return {};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    for (unsigned shift = 0; const char byte : take(width)) {
      value |= uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }
  std::string_view text() { return take(number(8)); }

 private:
  std::string_view rest_;
  bool ended_ = false;
};

Failure broken_gguf(const char* what) {
  return bad_input(what, "download the file again; `git clone` without Git LFS leaves only a pointer to it");
}

Result<> read_gguf_entry(GgufCursor& cursor, GgufHeader& header) {
  constexpr uint64_t kMaxLayers = 1024;
  const std::string key(cursor.text());
  uint64_t type = cursor.number(4);
  const bool is_array = type == kGgufArray;
  if (is_array) type = cursor.number(4);
  const uint64_t count = is_array ? cursor.number(8) : 1;
  if (type >= kGgufWidths.size() || type == kGgufArray) return broken_gguf("the GGUF file's metadata is damaged");
  std::string_view text;
  std::vector<uint64_t> numbers;
  for (uint64_t index = 0; index < count && !cursor.ended(); ++index) {
    if (type == kGgufString) {
      text = cursor.text();
    } else if (const uint64_t value = cursor.number(kGgufWidths.at(type)); count <= kMaxLayers) {
      numbers.push_back(value);
    }
  }
  if (cursor.ended()) return {};
  if (type == kGgufString && !is_array) header.texts[key] = text;
  if (type != kGgufFloat && type != kGgufDouble && !numbers.empty()) header.numbers[key] = std::move(numbers);
  return {};
}

}  // namespace

Result<GgufHeader> read_gguf_header(std::string_view bytes) {
  GgufCursor cursor(bytes);
  if (cursor.take(4) != "GGUF") return broken_gguf("the file is not in the GGUF format");
  if (const uint64_t version = cursor.number(4); version < 2 || version > UINT16_MAX)
    return bad_input("the GGUF file is of version 1, or big-endian", "use a newer conversion of the model");
  const uint64_t tensors = cursor.number(8);
  GgufHeader header;
  for (uint64_t left = cursor.number(8); left > 0 && !cursor.ended(); --left) TRY(read_gguf_entry(cursor, header));
  header.whole = !cursor.ended();
  for (uint64_t left = tensors; left > 0 && !cursor.ended(); --left) {
    const std::string_view name = cursor.text();
    cursor.take(8 * cursor.number(4) + 4);  // Its dimensions and its type.
    header.tensors[cursor.number(8)] = name;
  }
  if (cursor.ended()) header.tensors.clear();
  header.bytes = cursor.ended() ? 0 : bytes.size() - cursor.left();
  return header;
}

}  // namespace sparkd::core
