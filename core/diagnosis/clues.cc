#include "core/diagnosis/clues.h"

#include <chrono>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/diagnosis/reading.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;
using enum Signature::Kind;
using Readings = std::vector<Reading>;

// A tool's output is looked for this many lines above the error of the code that ran it.
constexpr size_t kLinesOfATool = 300;

bool is_unknown(const Reading& reading) {
  return reading.signature->id == std::string_view(reading.error->is_line() ? "error" : "exception");
}

// A line that only says that the engine ends adds nothing to its exit status.
Alarm alarm_in(const LogEntry& line) {
  static const RE2 farewell(R"((?i)\bexit(s|ing|ed)\b|shutting down|^Exit code|^Extension modules|^Dumping)");
  if (RE2::PartialMatch(line.text, farewell)) return Alarm::kNone;
  return line.level == LogEntry::Level::kError ? Alarm::kPlain : alarm_of(line.text);
}

// Reads the errors that may have a part in the end, which some that seem survived have too.
Readings read_suspects(const std::vector<LoggedError>& errors, const std::vector<v1::LogLine>& log,
                       const std::string& text) {
  Readings suspects;
  for (const LoggedError& error : errors) {
    const LogEntry& line = error.first_line();
    const bool is_vague = error.is_line() && (error.harmless || error.survived || alarm_in(line) == Alarm::kNone);
    if (error.is_line() ? is_vague && !error.fatal && line.number + (2 * kLinesOfATool) < log.size()
                        : error.harmless || error.survived)
      continue;
    Reading reading = read_root(error, text);
    const bool unknown = is_unknown(reading);
    // NCCL gives up after ten minutes. An engine outlives the exceptions that bad requests cause.
    const std::chrono::nanoseconds age(log.back().unix_ns() - log[line.number].unix_ns());
    if (age > (unknown && !error.fatal && !error.uncaught ? 30s : 15min) || (unknown && is_vague) ||
        (error.harmless && reading.signature->kind != kSymptom))
      continue;
    suspects.push_back(std::move(reading));
  }
  return suspects;
}

template <typename Test>
const Reading* first_that(const Readings& readings, Test test) {
  const auto found = std::ranges::find_if(readings, [&](const Reading& it) { return !it.error->survived && test(it); });
  return found != readings.end() ? &*found : nullptr;
}

bool tells(const Reading& reading) {
  return reading.signature->kind <= kException;
}

// A compiler or a library writes to the log by itself, above the exception of the code that called it.
bool is_output_for(const Reading& output, const Reading& caller) {
  const size_t at = output.line->number;
  if (!output.error->is_line() || output.line->level != LogEntry::Level::kNone || output.signature->kind > kMemory ||
      at >= caller.line->number || at + kLinesOfATool <= caller.line->number)
    return false;
  // Other processes may work on while the caller waits for its tool.
  return !output.error->survived || (caller.signature->kind == kWrapper && caller.error->progress_above <= at &&
                                     output.error->progress_below > caller.line->number);
}

// The nearest output counts, except that a compiler's general errors follow from the one before.
const Reading* output_above(const Readings& suspects, const Reading& caller) {
  const Reading* output = nullptr;
  for (const Reading& it : suspects) {
    if (is_output_for(it, caller) && (output == nullptr || it.signature != find_signature("compile"))) output = &it;
  }
  return output;
}

// Of the exceptions that end a process, the first counts, since the others follow from it. Where the log does not say
// what an exception did, a process has got past all but its last.
const Reading* root_exception(const Readings& suspects) {
  const auto is_exception = [](const Reading& it) { return tells(it) && !it.error->is_line(); };
  if (const Reading* deadly = first_that(
          suspects, [&](const Reading& it) { return is_exception(it) && (it.error->fatal || it.error->uncaught); }))
    return deadly;
  const Reading* root = first_that(suspects, is_exception);
  for (const Reading& it : suspects) {
    // A line from before an engine has named its processes may be any one's.
    if (root != nullptr && &it > root && !it.error->survived && !it.in_clean_up &&
        (it.error->is_line() ? it.signature->kind <= kMemory : is_exception(it)) &&
        (it.line->process == root->line->process || root->line->process.empty()) && !root->error->is_line())
      root = &it;
  }
  return root;
}

// A program without exceptions reports an error where it arises, and then again in each caller.
const Reading* root_line(const Readings& suspects) {
  if (const Reading* known = first_that(suspects, [](const Reading& it) { return tells(it) && !is_unknown(it); }))
    return known;
  const Reading* plain =
      first_that(suspects, [](const Reading& it) { return tells(it) && alarm_in(*it.line) == Alarm::kPlain; });
  return plain != nullptr ? plain : first_that(suspects, tells);
}

bool blames_another(const Reading& reading) {
  return reading.signature->kind == kSymptom || reading.signature->kind == kDeath;
}

// Chooses among the errors that only follow from another.
const Reading* best_consequence(const Readings& suspects) {
  const Reading* first = first_that(suspects, blames_another);
  const Reading* relay = nullptr;
  for (const Reading& it : suspects) {
    if (!it.error->survived && it.signature->kind >= kWrapper && (relay == nullptr || it.signature < relay->signature))
      relay = &it;
  }
  // Other processes may work on for a while after one has crashed.
  const auto crash = std::ranges::find(suspects, kSignal, [](const Reading& it) { return it.signature->kind; });
  if (crash != suspects.end() && (!crash->error->survived || first != nullptr || relay != nullptr) &&
      (first == nullptr || first->signature->kind != kSymptom || first >= &*crash || first->error->harmless))
    return &*crash;
  // A process that has said why it dies says more than the one that sees it die.
  const bool has_said = first != nullptr && first->signature->kind == kDeath && relay != nullptr &&
                        relay->signature->kind == kWrapper && relay < first;
  return first != nullptr && !has_said ? first : relay;
}

// Tells whether an error that only follows from another is still the better guide.
bool outweighs(const Reading& consequence, const Reading& root) {
  const Signature::Kind kind = consequence.signature->kind;
  if (kind == kSignal && consequence.error->is_line() && !consequence.error->survived) return &consequence < &root;
  if (!root.error->is_line() || !is_unknown(root) || consequence.error->harmless) return false;
  if (kind <= kDeath) return true;
  // A tool's output has no logger's prefix, and stands above the exception of the code that ran it.
  return !consequence.error->is_line() && (&consequence < &root || (kind == kWrapper && root.line->stamped));
}

const Reading* choose_root(const Readings& suspects) {
  const Reading* root = root_exception(suspects);
  if (root == nullptr) root = root_line(suspects);
  const Reading* consequence = best_consequence(suspects);
  if (root == nullptr || (consequence != nullptr && outweighs(*consequence, *root))) root = consequence;
  if (root == nullptr || root->signature->kind <= kMemory) return root;
  const Reading* output = output_above(suspects, *root);
  return output != nullptr ? output : root;
}

// Cuts a line to fit in a report, without losing the part that matters. That part may come late, when another thread's
// message or a progress bar has begun the line.
std::string quote(const std::string& line, const Reading& reading) {
  constexpr size_t kEnough = 40;
  std::string start = truncate_line(line);
  const std::string text = printable(line);
  size_t at = text.find(reading.line->text.substr(0, kEnough));
  re2::StringPiece part;
  if (RE2(reading.signature->pattern).Match(text, 0, text.size(), RE2::UNANCHORED, &part, 1))
    at = static_cast<size_t>(part.data() - text.data());
  if (at == std::string::npos || contains(printable(start), text.substr(at, kEnough))) return start;
  return truncate_line("…" + text.substr(text.find_last_of(" ,", at) + 1));
}

// The clue's lines end with the root, and are all of its process.
v1::Clue clue_of(const Reading& reading, const std::vector<LogEntry>& entries, const std::vector<v1::LogLine>& log) {
  constexpr size_t kLinesOfAClue = 4;
  v1::Clue clue;
  clue.set_signature(reading.signature->id);
  clue.set_unix_ns(log[reading.line->number].unix_ns());
  clue.set_root(reading.words);
  clue.set_remedy(reading.remedy);
  Strings lines{quote(log[reading.line->number].text(), reading)};
  size_t last = reading.line->number;
  for (const LogEntry* entry = reading.line; entry != entries.data() && lines.size() < kLinesOfAClue;) {
    --entry;
    if (entry->process == reading.line->process && std::exchange(last, entry->number) != entry->number)
      lines.push_back(truncate_line(log[entry->number].text()));
  }
  clue.mutable_lines()->Assign(lines.rbegin(), lines.rend());
  return clue;
}

v1::Clue last_lines_of(const std::vector<v1::LogLine>& log) {
  constexpr size_t kLastLines = 8;
  Strings lines;
  for (auto line = log.rbegin(); line != log.rend() && lines.size() < kLastLines; ++line) {
    if (!trim(line->text()).empty()) lines.push_back(truncate_line(line->text()));
  }
  v1::Clue clue;
  clue.set_unix_ns(log.back().unix_ns());
  clue.mutable_lines()->Assign(lines.rbegin(), lines.rend());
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
  if (std::ranges::all_of(log, [](const v1::LogLine& it) { return trim(it.text()).empty(); })) return {};
  const std::vector<LogEntry> entries = read_entries(log);
  std::string text;
  for (const LogEntry& entry : entries) text += entry.text + "\n";
  const std::vector<LoggedError> errors = read_errors(entries);
  const Readings suspects = read_suspects(errors, log, text);
  std::vector<v1::Clue> clues;
  if (const Reading* root = choose_root(suspects)) {
    const Reading* sign =
        first_that(suspects, [](const Reading& it) { return blames_another(it) && !it.error->harmless; });
    if (sign != nullptr && sign < root && root->signature->kind == kException)
      clues.push_back(clue_of(*sign, entries, log));
    clues.push_back(clue_of(*root, entries, log));
  }
  clues.push_back(last_lines_of(log));
  return clues;
}

}  // namespace sparkd::core
