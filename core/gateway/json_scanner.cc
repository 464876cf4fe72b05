#include "core/gateway/json_scanner.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace sparkd::core {
namespace {

bool is_blank(char letter) {
  return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

bool is_of_a_word(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         letter == '-' || letter == '+' || letter == '.';
}

void keep(std::string& kept, std::string_view more) {
  kept += more.substr(0, JsonScanner::kMaxKeptBytes - kept.size());
}

}  // namespace

void JsonScanner::restart() {
  state_ = State::kValue;
  frames_.clear();
  escaped_ = false;
  offset_ = 0;
}

bool JsonScanner::feed(std::string_view piece, const Visit& visit) {
  while (!piece.empty() && state_ != State::kBroken) {
    size_t taken = 1;
    if (state_ == State::kInKey || state_ == State::kInText) {
      taken = scan_text(piece, visit);
    } else if (state_ == State::kInWord) {
      taken = scan_word(piece, visit);
    } else if (!is_blank(piece.front())) {
      state_ = after_mark(piece.front(), visit);
      taken = state_ == State::kInWord || state_ == State::kBroken ? 0 : 1;
    }
    offset_ += taken;
    piece.remove_prefix(taken);
  }
  return state_ != State::kBroken;
}

size_t JsonScanner::scan_text(std::string_view piece, const Visit& visit) {
  const char* at = piece.data();
  const char* const last = at + piece.size();
  bool escaped = escaped_;
  for (; at != last && (escaped || *at != '"') && *at >= ' '; ++at) escaped = !escaped && *at == '\\';
  escaped_ = escaped;
  const auto length = static_cast<size_t>(at - piece.data());
  keep(state_ == State::kInKey ? frames_.back().key : text_, piece.substr(0, length));
  if (at == last) return length;
  if (*at != '"') {
    state_ = State::kBroken;
    return length;
  }
  state_ = state_ == State::kInKey ? State::kColon : end_value(offset_ + length + 1, visit);
  return length + 1;
}

size_t JsonScanner::scan_word(std::string_view piece, const Visit& visit) {
  size_t length = 0;
  while (length < piece.size() && is_of_a_word(piece[length])) ++length;
  const char first = frames_.back().kind;
  const bool is_number = first == '-' || (first >= '0' && first <= '9');
  // Prompts as tokens, and embeddings, are long arrays of numbers that nobody here reads.
  if (!is_number || frames_.back().closer == '}') keep(text_, piece.substr(0, length));
  if (length == piece.size()) return length;
  // Python writes and reads NaN and Infinity.
  const bool is_sound =
      is_number || text_ == "null" || text_ == "true" || text_ == "false" || text_ == "NaN" || text_ == "Infinity";
  state_ = is_sound ? end_value(offset_ + length, visit) : State::kBroken;
  return length;
}

JsonScanner::State JsonScanner::after_mark(char mark, const Visit& visit) {
  if (frames_.empty()) return state_ == State::kValue && mark == '{' ? begin_value(mark) : State::kBroken;
  Frame& frame = frames_.back();
  if (mark == frame.closer && (state_ == State::kAfter || state_ == State::kFirstKey || state_ == State::kFirstItem)) {
    frames_.pop_back();
    text_.clear();
    return end_value(offset_ + 1, visit);
  }
  if (state_ == State::kValue || state_ == State::kFirstItem) return begin_value(mark);
  if (state_ == State::kColon) return mark == ':' ? State::kValue : State::kBroken;
  if (state_ == State::kAfter) return mark != ',' ? State::kBroken : frame.closer == '}' ? State::kKey : State::kValue;
  frame.begin = offset_;
  frame.key.clear();
  return mark == '"' ? State::kInKey : State::kBroken;
}

JsonScanner::State JsonScanner::begin_value(char first) {
  text_.clear();
  if (!frames_.empty()) {
    frames_.back().kind = first;
    frames_.back().value_begin = offset_;
  }
  if (first == '"') return State::kInText;
  if (first != '{' && first != '[') return is_of_a_word(first) ? State::kInWord : State::kBroken;
  if (frames_.size() == kMaxDepth) return State::kBroken;
  frames_.push_back({first == '{' ? '}' : ']'});
  return first == '{' ? State::kFirstKey : State::kFirstItem;
}

JsonScanner::State JsonScanner::end_value(size_t end, const Visit& visit) {
  if (frames_.empty() || frames_.back().closer != '}') return State::kAfter;
  const Frame& frame = frames_.back();
  const auto outer =
      std::find_if(frames_.rbegin() + 1, frames_.rend(), [](const Frame& it) { return it.closer == '}'; });
  visit({frames_.size(), outer != frames_.rend() ? std::string_view(outer->key) : std::string_view(), frame.key,
         frame.kind, text_, frame.begin, frame.value_begin, end});
  return State::kAfter;
}

}  // namespace sparkd::core
