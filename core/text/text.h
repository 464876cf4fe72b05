#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sparkd::core {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
// Keeps empty pieces: n separators give n + 1 pieces.
Strings split(std::string_view text, char separator);
// The lines that `data` completes. What follows the last stays in `unread`.
Strings take_lines(std::string& unread, std::string_view data);
std::string join(const Strings& pieces, std::string_view separator);
std::string lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <typename Range, typename Item>
bool has(const Range& range, const Item& item) {
  return std::find(std::begin(range), std::end(range), item) != std::end(range);
}

// The pieces between blanks.
Strings words_of(std::string_view text);

// Decimal, and nothing but the number.
std::optional<int64_t> to_integer(std::string_view text);
// As Prometheus writes them: 1, 1.5e+06, +Inf, NaN.
std::optional<double> to_number(std::string_view text);
// 1.20.3 is {1, 20, 3}.
std::vector<int64_t> version_numbers(std::string_view text);
// "1 node", "2 nodes".
std::string count_of(size_t count, std::string_view noun);
bool is_variable_name(std::string_view text);

// The candidate that `word` is a likely typo of, or nothing.
std::string nearest(std::string_view word, const Strings& candidates);

// "; did you mean `NEAREST`?", or nothing.
std::string did_you_mean(std::string_view word, const Strings& candidates);

// A short hash that is the same in every version. It resists no attacker.
std::string fingerprint(std::string_view text);

// The length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t utf8_length(std::string_view text);
// Safe for a terminal: colour codes are dropped, and other control characters and stray bytes are written as \xNN.
// Tabs and line feeds stay.
std::string printable(std::string_view text);

}  // namespace sparkd::core
