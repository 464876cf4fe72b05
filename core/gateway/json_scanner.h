#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace sparkd::core {

// Finds the members of a JSON object and their byte positions, which JSON libraries do not give, as the text arrives in
// pieces. The scanner checks the structure, and leaves numbers and escapes to its caller. Pure; one thread at a time.
class JsonScanner {
 public:
  static constexpr size_t kMaxDepth = 256;
  static constexpr size_t kMaxKeptBytes = 1024;

  struct Member {
    size_t depth = 0;         // The outermost object has depth 1, and arrays count too.
    std::string_view parent;  // The key of the enclosing member, not counting arrays.
    std::string_view key;     // `key` and `text` are as written, without quotes, and may be cut.
    char kind = 0;            // The value's first character.
    std::string_view text;    // The value, if it is a string, a number or a word.
    size_t begin = 0;
    size_t value_begin = 0;
    size_t end = 0;
  };
  using Visit = std::function<void(const Member&)>;

  // Visits each member at its end. Returns false once the text is no JSON object, or is too deep.
  bool feed(std::string_view piece, const Visit& visit);
  bool is_whole() const { return state_ == State::kAfter && frames_.empty(); }
  // Returns the position of the next byte, or of the byte that was refused.
  size_t offset() const { return offset_; }
  void restart();

 private:
  enum class State : unsigned char {
    kValue,
    kFirstItem,
    kKey,
    kFirstKey,
    kColon,
    kAfter,
    kInKey,
    kInText,
    kInWord,
    kBroken
  };
  struct Frame {
    char closer = 0;
    char kind = 0;
    size_t begin = 0;
    size_t value_begin = 0;
    std::string key;
  };

  size_t scan_text(std::string_view piece, const Visit& visit);
  size_t scan_word(std::string_view piece, const Visit& visit);
  State after_mark(char mark, const Visit& visit);
  State begin_value(char first);
  State end_value(size_t end, const Visit& visit);

  State state_ = State::kValue;
  std::vector<Frame> frames_;
  std::string text_;
  bool escaped_ = false;
  size_t offset_ = 0;
};

}  // namespace sparkd::core
