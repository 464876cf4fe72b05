#include "core/metrics/exposition.h"

#include <array>
#include <set>

#include <fmt/format.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    if (length == 0 || text.front() == '\0') return false;
    text.remove_prefix(length);
  }
  return true;
}

// Reads the tokens of one line from left to right.
class Line {
 public:
  explicit Line(std::string_view text) : rest_(text) {}

  bool ended() { return skip_blanks().empty(); }

  bool take(char wanted) {
    if (!skip_blanks().starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view word() { return cut(skip_blanks().find_first_of(" \t")); }

  // Returns an empty string if no name starts here.
  std::string name() {
    constexpr std::string_view kAllowed = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_:";
    if (ended() || kAllowed.substr(0, 10).find(rest_.front()) != std::string_view::npos) return {};
    return std::string(cut(rest_.find_first_not_of(kAllowed)));
  }

  // Returns the unescaped text up to the closing quote, or else to the end of the line.
  std::string text(bool quoted) {
    std::string text;
    while (!rest_.empty() && (!quoted || rest_.front() != '"')) {
      const bool escape =
          rest_.starts_with("\\\\") || rest_.starts_with("\\n") || (quoted && rest_.starts_with("\\\""));
      const char last = cut(escape ? 2 : 1).back();
      text += escape && last == 'n' ? '\n' : last;
    }
    return text;
  }

 private:
  std::string_view skip_blanks() {
    cut(rest_.find_first_not_of(" \t"));
    return rest_;
  }

  std::string_view cut(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

Result<Labels> read_labels(Line& line) {
  Labels labels;
  if (!line.take('{')) return labels;
  while (!line.take('}')) {
    const std::string name = line.name();
    if (name.empty() || contains(name, ":") || name.starts_with("__") || !line.take('=') || !line.take('"'))
      return fail("a label is malformed");
    if (!labels.emplace(name, line.text(true)).second) return fail("a label is repeated");
    if (!line.take('"')) return fail("a label's value has no end");
    if (labels.size() > kMaxLabels) return fail(fmt::format("a series has over {} labels", kMaxLabels));
    if (line.take(',')) continue;
    if (!line.take('}')) return fail("the labels have no end");
    break;
  }
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  return labels;
}

class Parser {
 public:
  Result<> read(std::string_view text) {
    if (!is_utf8(text)) return fail("it is not UTF-8 text");
    Line line(text);
    if (line.ended()) return {};
    TRY(line.take('#') ? read_comment(line) : read_sample(line));
    if (std::max(seen_.size(), families_.size()) > kMaxSeries)
      return fail(fmt::format("there are over {} series", kMaxSeries));
    return {};
  }

  std::vector<Family> finish() {
    std::vector<Family> families;
    for (auto& [name, family] : families_) {
      family.name = name;
      if (!family.samples.empty()) families.push_back(std::move(family));
    }
    return families;
  }

 private:
  Result<> read_comment(Line& line) {
    const std::string_view keyword = line.word();
    if (keyword != "HELP" && keyword != "TYPE") return {};
    const std::string name = line.name();
    if (name.empty()) return fail("a metric's name is malformed");
    Family& family = families_[name];
    if (keyword == "HELP") {
      family.help = trim(line.text(false));
    } else if (const auto type = line.word(); has(std::array{"counter", "gauge", "histogram", "summary"}, type)) {
      family.type = type;
    }
    return {};
  }

  Result<> read_sample(Line& line) {
    Sample sample;
    sample.name = line.name();
    if (sample.name.empty()) return fail("it is not a metric");
    sample.labels = TRY(read_labels(line));
    const std::optional<double> value = to_number(line.word());
    if (!value || (!line.ended() && !to_integer(line.word())) || !line.ended())
      return fail("the value is not a number");
    if (!seen_.emplace(sample.name, sample.labels).second) return {};
    sample.value = *value;
    family_of(sample.name).samples.push_back(std::move(sample));
    return {};
  }

  Family& family_of(const std::string& name) {
    const size_t cut = name.rfind('_');
    if (cut != std::string::npos && has(std::array{"_bucket", "_sum", "_count"}, name.substr(cut))) {
      const auto whole = families_.find(name.substr(0, cut));
      if (whole != families_.end() && has(std::array{"histogram", "summary"}, whole->second.type)) return whole->second;
    }
    return families_[name];
  }

  std::map<std::string, Family> families_;
  std::set<std::pair<std::string, Labels>> seen_;
};

}  // namespace

Result<std::vector<Family>> parse_exposition(std::string_view text) {
  if (text.size() > kMaxExpositionBytes) return fail(fmt::format("it has over {} MiB", kMaxExpositionBytes >> 20U));
  Parser parser;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = text.find('\n');
    std::string_view line = text.substr(0, end);
    if (line.ends_with('\r')) line.remove_suffix(1);
    Result<> read = parser.read(line);
    // A number that has lost its last digits would pass for a counter's reset.
    if (read && end == std::string_view::npos) read = fail("it is cut off");
    if (!read) return at(fmt::format("line {}", number), Result<std::vector<Family>>(Failure(read.error())));
    text.remove_prefix(end + 1);
  }
  return parser.finish();
}

}  // namespace sparkd::core
