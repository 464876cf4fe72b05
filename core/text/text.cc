#include "core/text/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <boost/locale/utf.hpp>

namespace sparkd::core {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Returns the length of the escape sequence for colour or cursor movement that `text` starts with, or 0.
size_t escape_length(std::string_view text) {
  if (!text.starts_with("\x1b[")) return 0;
  const size_t end = text.find_first_not_of("0123456789;?", 2);
  return end != std::string_view::npos && std::isalpha(text[end]) != 0 ? end + 1 : 0;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

Strings split(std::string_view text, char separator) {
  Strings pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.emplace_back(text);
  return pieces;
}

Strings words_of(std::string_view text) {
  Strings words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.emplace_back(text.substr(0, text.find_first_of(" \t\r\n")));
  }
  return words;
}

Strings take_lines(std::string& unread, std::string_view data) {
  Strings lines = split(unread.append(data), '\n');
  unread = std::move(lines.back());
  lines.pop_back();
  return lines;
}

std::vector<int64_t> version_numbers(std::string_view text) {
  std::vector<int64_t> numbers;
  for (const std::string& part : split(text, '.')) numbers.push_back(to_integer(part).value_or(0));
  return numbers;
}

std::string join(const Strings& pieces, std::string_view separator) {
  return fmt::to_string(fmt::join(pieces, separator));
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(letter));
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos && !from.empty(); at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::optional<int64_t> to_integer(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::optional<double> to_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_variable_name(std::string_view text) {
  return !text.empty() && std::isdigit(text.front()) == 0 &&
         std::ranges::all_of(text, [](char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

std::string nearest(std::string_view word, const Strings& candidates) {
  constexpr size_t kMaxWordLength = 100;
  if (word.size() > kMaxWordLength) return {};
  std::string best;
  const size_t too_far = std::min<size_t>(4, (word.size() / 4) + 2);
  size_t best_cost = 2 * too_far;
  for (const std::string& candidate : candidates) {
    if (std::max(word.size(), candidate.size()) - std::min(word.size(), candidate.size()) >= too_far) continue;
    const size_t distance = edit_distance(lower(word), lower(candidate));
    // Two letters in each other's place are likelier than any other slip.
    const size_t cost = distance == 2 && std::ranges::is_permutation(word, candidate) ? 1 : 2 * distance;
    if (cost >= best_cost) continue;
    best = candidate;
    best_cost = cost;
  }
  return best;
}

std::string did_you_mean(std::string_view word, const Strings& candidates) {
  const std::string meant = nearest(word, candidates);
  return meant.empty() || meant == word ? "" : fmt::format("; did you mean `{}`?", meant);
}

std::string fingerprint(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

size_t utf8_length(std::string_view text) {
  namespace utf = boost::locale::utf;
  const char* end = text.begin();
  const utf::code_point code = utf::utf_traits<char>::decode(end, text.end());
  return code == utf::illegal || code == utf::incomplete ? 0 : end - text.begin();
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const size_t escape = escape_length(text); escape > 0) {
      text.remove_prefix(escape);
      continue;
    }
    const size_t length = utf8_length(text);
    const unsigned first = text[0];
    const bool control = (first < 0x20 && first != '\t' && first != '\n') || first == 0x7f ||
                         (length == 2 && first == 0xc2 && text[1] < 0xa0);
    const bool shown = length > 0 && !control;
    result += shown ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", first);
    text.remove_prefix(shown ? length : 1);
  }
  return result;
}

}  // namespace sparkd::core
