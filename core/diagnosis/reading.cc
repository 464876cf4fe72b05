#include "core/diagnosis/reading.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using enum Signature::Kind;

// The cut is between words, so that it leaves no short piece of a secret.
std::string shortened(std::string_view text) {
  constexpr size_t kMaxBytes = 400;
  if (text.size() <= kMaxBytes) return std::string(text);
  return std::string(trim(text.substr(0, text.find_last_of(" ,", kMaxBytes) + 1))) + "…";
}

// Returns the text that signatures are matched against.
std::string text_of(const Raised& raised) {
  Strings lines;
  for (const LogEntry* line : raised.lines) lines.push_back(line->text);
  for (const CodeFrame& frame : raised.frames) lines.push_back(fmt::format("@ {} in {}", frame.file, frame.function));
  if (!raised.frames.empty()) lines.push_back("@ " + raised.frames.back().source);
  return join(lines, "\n");
}

// A message of one word, or of none, says little without its place.
bool is_terse(const Raised& raised) {
  return words_of(raised.lines.front()->text).size() <= 2;
}

bool is_bad_syntax(const Raised& raised) {
  return raised.type == "SyntaxError" || raised.type == "IndentationError" || raised.type == "TabError";
}

std::string place_in_code(const Raised& raised) {
  if (raised.frames.empty()) return "";
  const CodeFrame& frame = raised.frames.back();
  const std::string source = frame.source.empty() ? "" : ": " + frame.source;
  // A file that cannot be parsed has no function to be known by.
  if (frame.function.empty()) return fmt::format(" at {}:{}{}", frame.file, frame.line, source);
  return fmt::format(" at {}:{} in {}{}", frame.file.substr(frame.file.rfind('/') + 1), frame.line, frame.function,
                     source);
}

// Pydantic's first line only counts the reasons. Each is indented, and may have its field's name above it.
bool quote_reason(const Raised& raised, Reading& reading) {
  static const RE2 reason(R"(^ +(?:Value error, |Assertion failed, )?(.*?)(?: \[type=|$))");
  if (!contains(raised.lines.front()->text, " validation error")) return false;
  for (size_t at = 1; at < raised.lines.size(); ++at) {
    if (!RE2::PartialMatch(raised.lines[at]->text, reason, &reading.words)) continue;
    if (at > 1) reading.words.insert(0, raised.lines[at - 1]->text + ": ");
    reading.line = raised.lines[at];
    return true;
  }
  return false;
}

// A message of several lines may have a tool's output, of which one line matters.
const LogEntry* telling_line(const Raised& raised, const Signature& signature) {
  const auto& lines = raised.lines;
  if (signature.kind != kWrapper) {
    const auto known = std::ranges::find_if(lines, [&](const LogEntry* it) { return matches(signature, it->text); });
    if (known != lines.end()) return *known;
    if (!lines.front()->text.ends_with(':')) return lines.front();
  }
  static const RE2 error(R"((?i)(error|fatal)\w* *: *\S)");
  const auto plain = std::find_if(lines.begin() + 1, lines.end(), [](const LogEntry* it) {
    return RE2::PartialMatch(it->text, error) && match_signature(it->text) == nullptr;
  });
  return plain != lines.end() ? *plain : lines.front();
}

bool is_clean_up(const Raised& raised) {
  static const RE2 tidies("(?i)_*(shutdown|close|cleanup|destroy|del__).*");
  return std::ranges::any_of(raised.frames, [](const CodeFrame& it) { return RE2::FullMatch(it.function, tidies); });
}

// Without a prefix nothing marks a message's end, so it may have taken in what other processes wrote when its own
// ended. Their loss of that process does not outweigh a first line that tells an error by itself.
const Signature* signature_of(const Raised& raised, const std::string& text, const std::string& log) {
  const Signature* whole = match_signature(text, log);
  const LogEntry& first = *raised.lines.front();
  const bool is_open_ended = !raised.frames.empty() && first.process.empty() && first.logger.empty();
  if (whole == nullptr || (whole->kind != kSymptom && whole->kind != kDeath) || !is_open_ended ||
      first.text.ends_with(':'))
    return whole;
  const Signature* own = match_signature(first.text, log);
  return own == nullptr || own->kind == kException ? own : whole;
}

Reading read_raised(const LoggedError& error, const Raised& raised, const std::string& log) {
  const std::string text = text_of(raised);
  const Signature* unknown = find_signature(raised.type.empty() ? "error" : "exception");
  const Signature* known = signature_of(raised, text, log);
  Reading reading{&error, known != nullptr ? known : unknown};
  if (!quote_reason(raised, reading)) {
    reading.line = telling_line(raised, *reading.signature);
    reading.words = trim(reading.line->text);
    const bool is_first = reading.line == raised.lines.front();
    if (!is_first && reading.signature->kind == kWrapper) reading.signature = unknown;
    if (is_first && raised.lines.size() > 1 && reading.words.starts_with("terminate called")) {
      reading.words = fmt::format("{}: {}", raised.type, trim(replace_all(raised.lines[1]->text, "what():", "")));
    } else if (is_first && raised.lines.size() > 1 && reading.words.ends_with(':')) {
      reading.words += fmt::format(" {}", trim(raised.lines[1]->text));
    } else if (is_first && (is_terse(raised) || is_bad_syntax(raised) || error.is_line())) {
      reading.words += place_in_code(raised);
    }
  }
  reading.words = shortened(reading.words);
  reading.remedy = remedy_for(*reading.signature, text);
  reading.in_clean_up = is_clean_up(raised);
  return reading;
}

// Code often tries one thing, expects such an exception, and does another.
bool is_expected(const Raised& raised, const Raised& next) {
  static const RE2 usual("(Import|ModuleNotFound|FileNotFound|Attribute|Key|Index)Error|StopIteration");
  return next.while_handling && RE2::FullMatch(raised.type, usual);
}

// A function that misses a module or a file may give up with vaguer words of its own.
bool is_reworded(const Raised& raised, const Raised& next) {
  static const RE2 missing("(Import|ModuleNotFound|FileNotFound)Error");
  return RE2::FullMatch(raised.type, missing) && !next.frames.empty() &&
         std::ranges::any_of(raised.frames, [&](const CodeFrame& it) {
           return it.file == next.frames.back().file && it.function == next.frames.back().function;
         });
}

}  // namespace

Reading read_root(const LoggedError& error, const std::string& log) {
  const std::vector<Raised>& chain = error.chain;
  std::vector<Reading> readings;
  for (size_t at = 0; at < chain.size() && (at == 0 || !chain[at].while_handling || !is_clean_up(chain[at])); ++at) {
    Reading reading = read_raised(error, chain[at], log);
    if (at > 0 && reading.signature->kind <= kException && is_expected(chain[at - 1], chain[at]) &&
        (reading.signature != find_signature("exception") || !is_reworded(chain[at - 1], chain[at])))
      readings.pop_back();
    readings.push_back(std::move(reading));
  }
  // The most particular of the known causes counts, and otherwise the earliest exception that tells anything.
  const auto vagueness = [](const Reading& it) {
    const Signature::Kind kind = it.signature->kind;
    if (kind <= kMemory) return std::pair(kCause, it.signature);
    return kind <= kDeath ? std::pair(kException, signatures().data()) : std::pair(kind, it.signature);
  };
  return *std::ranges::min_element(readings, {}, vagueness);
}

}  // namespace sparkd::core
