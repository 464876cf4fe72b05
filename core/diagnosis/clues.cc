#include "core/diagnosis/clues.h"

#include <chrono>
#include <deque>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/diagnosis/signatures.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;

// A prompt or a reply may talk of any error, so a line counts only up to where a request log of vLLM or SGLang begins.
std::string engines_own_words(const std::string& line) {
  static const RE2 request_log(R"(((Received request|Generated response) \S+.*: |Request \S+ (details|JSON body): |)"
                               R"((Receive|Receive OpenAI|Finish): obj=|"request\.(received|finished)).*)");
  std::string text = printable(line);
  RE2::Replace(&text, request_log, "");
  return text;
}

// Tries all patterns at once first, since nearly every line matches none.
const Signature* match(const std::string& line) {
  static const RE2 any([] {
    Strings patterns;
    for (const Signature& it : signatures()) patterns.emplace_back(it.pattern);
    return join(patterns, "|");
  }());
  if (!RE2::PartialMatch(line, any)) return nullptr;
  const auto found =
      std::ranges::find_if(signatures(), [&](const Signature& it) { return RE2::PartialMatch(line, it.pattern); });
  return found != signatures().end() ? &*found : nullptr;
}

// Cuts a line to fit in a report, without losing the part that has matched. That part may come late, when another
// thread's message or a progress bar has begun the line.
std::string quote(const std::string& line, const Signature* signature) {
  std::string start = truncate_line(line);
  if (signature == nullptr || RE2::PartialMatch(printable(start), signature->pattern)) return start;
  const std::string text = printable(line);
  re2::StringPiece part;
  RE2(signature->pattern).Match(text, 0, text.size(), RE2::UNANCHORED, &part, 1);
  return truncate_line("…" + text.substr(text.find_last_of(" ,", part.data() - text.data()) + 1));
}

v1::Clue clue_of(const char* signature, int64_t unix_ns, const std::deque<std::string>& lines, size_t count) {
  v1::Clue clue;
  clue.set_signature(signature);
  clue.set_unix_ns(unix_ns);
  for (size_t at = lines.size() - std::min(count, lines.size()); at < lines.size(); ++at) clue.add_lines(lines[at]);
  return clue;
}

}  // namespace

std::string truncate_line(const std::string& line) {
  constexpr size_t kMaxLineLength = 1000;
  if (line.size() <= kMaxLineLength) return line;
  const size_t kept = line.find_last_of(" ,", kMaxLineLength) + 1;
  return fmt::format("{}…[{} more bytes; see `sparkd logs`]", line.substr(0, kept), line.size() - kept);
}

std::vector<v1::Clue> find_clues(const std::vector<v1::LogLine>& log) {
  constexpr size_t kLastLines = 8;
  constexpr size_t kLinesOfAClue = 4;
  constexpr size_t kMaxClues = 8;
  std::vector<v1::Clue> clues;
  std::deque<std::string> recent;
  for (const v1::LogLine& line : log) {
    if (trim(line.text()).empty()) continue;
    // NCCL gives up after ten minutes. An engine outlives the exceptions that bad requests cause.
    const std::chrono::nanoseconds age(log.back().unix_ns() - line.unix_ns());
    const Signature* found = age < 15min && clues.size() < kMaxClues ? match(engines_own_words(line.text())) : nullptr;
    recent.push_back(quote(line.text(), found));
    if (recent.size() > kLastLines) recent.pop_front();
    if (found == nullptr || (found->kind == Signature::Kind::kException && age > 30s) ||
        std::ranges::count(clues, found->id, &v1::Clue::signature) > 0)
      continue;
    // Pydantic's exception only counts the reasons, which follow it.
    if (std::string_view(found->id) == "setting")
      std::erase_if(clues, [](const v1::Clue& it) { return contains(*it.lines().rbegin(), " validation error"); });
    clues.push_back(clue_of(found->id, line.unix_ns(), recent, kLinesOfAClue));
  }
  if (!recent.empty()) clues.push_back(clue_of("", log.back().unix_ns(), recent, kLastLines));
  return clues;
}

}  // namespace sparkd::core
