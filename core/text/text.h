#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Small helpers for strings. Pure; any thread.
namespace sparkd::core {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
// Keeps empty pieces: n separators give n + 1 pieces.
Strings split(std::string_view text, char separator);
// Returns the lines that `data` completes. The text after the last line feed stays in `unread`.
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

// Splits the text at blanks.
Strings words_of(std::string_view text);

// Parses a decimal number with nothing around it.
std::optional<int64_t> to_integer(std::string_view text);
// Parses a number as Prometheus writes it: 1, 1.5e+06, +Inf or NaN.
std::optional<double> to_number(std::string_view text);
// Splits a version, so that 1.20.3 is {1, 20, 3}.
std::vector<int64_t> version_numbers(std::string_view text);
// Formats a count like "1 node" or "2 nodes".
std::string count_of(size_t count, std::string_view noun);
bool is_variable_name(std::string_view text);

// Returns the candidate that `word` is a likely typo of, or "".
std::string nearest(std::string_view word, const Strings& candidates);

// Returns "; did you mean `NEAREST`?", or "".
std::string did_you_mean(std::string_view word, const Strings& candidates);

// Returns a short hash that is the same in every version. The hash is not cryptographic.
std::string fingerprint(std::string_view text);

// Returns the length of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t utf8_length(std::string_view text);
// Makes text safe for a terminal: colour codes are dropped, and other control characters and stray bytes are written as
// \xNN. Tabs and line feeds stay.
std::string printable(std::string_view text);

}  // namespace sparkd::core
