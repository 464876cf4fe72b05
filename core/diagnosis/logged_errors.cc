#include "core/diagnosis/logged_errors.h"

#include <map>
#include <optional>
#include <ranges>
#include <set>

#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using Level = LogEntry::Level;

bool announces_end(const std::string& text) {
  static const RE2 end(
      R"((EngineCore|WorkerProc) failed|hit an exception|encountered a fatal error|Error executing method|)"
      R"(Failed to initialize executor|Error in event loop|^Process [\w:-]+:$|died unexpectedly|scheduler is dead|)"
      R"(Watchdog caught|running low on memory|^terminate called|GGML_ASSERT)");
  return RE2::PartialMatch(text, end);
}

// These come right above the traceback that they speak of.
bool announces_no_harm(const std::string& text) {
  static const RE2 no_harm(
      R"(^Exception ignored|^--- Logging error|^Error in (atexit|sitecustomize)|Exception in ASGI application|)"
      R"(during processing of request|_report_usage|Failed to load plugin|Request id: |)"
      R"(Error in (preprocessing|applying chat template|.*stream generator|chat completion))");
  return RE2::PartialMatch(text, no_harm);
}

bool says_it_goes_on(const std::string& text) {
  static const RE2 goes_on(
      R"((?i)\b(falling back|ignore import error|ignoring|skipping|retrying|continuing|proceeding|non-fatal)\b)");
  return RE2::PartialMatch(text, goes_on);
}

bool is_warning(const LogEntry& entry) {
  static const RE2 warning(R"((?i)^warn|warning:|\bnote: |^sparkd: |pip's dependency resolver)");
  return entry.level == Level::kWarning || (entry.level != Level::kError && RE2::PartialMatch(entry.text, warning));
}

// A native crash or a refused flag is no part of the message above it, though nothing marks that message's end.
bool stands_alone(const std::string& text) {
  static const RE2 alone(R"(^Fatal Python error|^terminate called|Segfault encountered|Caught signal \d|)"
                         R"(^\*\*\* SIG|\(core dumped\)|^usage: |^[\w.-]+( \w+)?: error: )");
  return RE2::PartialMatch(text, alone);
}

enum class Work : unsigned char { kNone, kRoutine, kProgress };

// Routine shows only that the line's own process lives. An engine that is failing still logs that it waits or stops.
Work work_in(const LogEntry& entry) {
  static const RE2 ending(
      R"((?i)shut(ting)? ?down|\bexit|clean(ing)? ?up|terminat|\babort|\bkill|\bstop(ping|ped)\b|\bclos(ed|ing)|)"
      R"(waiting|finished server|\bsig(nal|quit|term|int)|destroy|tear(ing)? ?down|cancel|dumping|No available|)"
      R"(memory_breakdown|_perf_|NCCL INFO|HTTP/1\.1" 5|(request|response) \S+ failed)");
  static const RE2 routine(R"(HTTP/1\.1"|throughput|metrics|hit rate)");
  // llama.cpp, without its prefixes, begins a line with the name of a function.
  static const RE2 unstamped(R"(^((srv|slot|cmn) +\S+|main|[a-z]+_\w+) *: |\d%\||% Completed|^sparkd: \w+ start)");
  if (entry.level != Level::kError && says_it_goes_on(entry.text)) return Work::kProgress;
  const bool ordinary = entry.level == Level::kInfo ||
                        (entry.level == Level::kNone && (entry.stamped || RE2::PartialMatch(entry.text, unstamped)) &&
                         alarm_of(entry.text) == Alarm::kNone && !announces_end(entry.text));
  if (!ordinary || RE2::PartialMatch(entry.text, ending)) return Work::kNone;
  return RE2::PartialMatch(entry.text, routine) ? Work::kRoutine : Work::kProgress;
}

class ErrorReader {
 public:
  void read(const LogEntry& entry) {
    Writer& writer = writers_[entry.process + entry.logger];
    if (!read_panic(writer, entry) && !read_traceback(writer, entry) && !read_exception(writer, entry) &&
        !read_message(writer, entry))
      read_line(writer, entry);
    writer.previous = &entry;
  }

  // Work that follows a fatal error is that of the processes that have not noticed yet, and shows nothing.
  std::vector<LoggedError> finish() {
    size_t end = SIZE_MAX;
    for (LoggedError& error : std::views::reverse(errors_)) {
      const LogEntry& last = *error.chain.back().lines.front();
      const auto follows = [&](const std::set<size_t>& lines) {
        const auto next = lines.upper_bound(last.number);
        return next != lines.end() && *next < end;
      };
      // The end of one process is not undone by the work of the others.
      const bool ends_one = error.uncaught && !last.process.empty();
      error.survived = !error.fatal && (follows(work_[last.process]) || (!ends_one && follows(progress_)));
      if (error.fatal) end = last.number;
      const std::set<size_t>& own = own_progress_[last.process];
      const auto below = own.upper_bound(last.number);
      if (below != own.begin()) error.progress_above = *std::prev(below);
      if (below != own.end()) error.progress_below = *below;
    }
    return std::move(errors_);
  }

 private:
  // What one process has written through one logger. The others' lines may come between its own.
  struct Writer {
    const LogEntry* previous = nullptr;
    std::optional<LoggedError> traceback;  // One that has not come to its exception yet.
    std::optional<size_t> last_error;      // The last that is an exception.
    std::optional<size_t> last_line;       // The last that is not.
    bool in_message = false;
    std::optional<bool> chained;  // The next exception joins the last. The value is its `while_handling`.
    std::optional<size_t> crash;  // The error that a dump of stacks belongs to.
  };

  // What announces an error is the text before it on its line, or else the line above.
  LoggedError announced(const Writer& writer, const LogEntry& entry, const std::string& before) const {
    const bool has_own = !trim(before).empty();
    const std::string heading = has_own || writer.previous == nullptr ? before : writer.previous->text;
    const bool is_one_message = has_own || !entry.logger.empty();
    LoggedError error{{Raised()}};
    error.harmless = entry.level == Level::kWarning || entry.level == Level::kInfo || announces_no_harm(heading) ||
                     (is_one_message && says_it_goes_on(heading));
    // An exception's message may hold the traceback of another process, which then shares its fate.
    const LoggedError* outer = writer.in_message && !has_own && !(entry.stamped && entry.logger.empty())
                                   ? &errors_[*writer.last_error]
                                   : nullptr;
    const bool is_inner =
        outer != nullptr && (entry.text.starts_with(' ') || outer->chain.back().lines[0]->text.ends_with(':'));
    error.harmless = error.harmless || (is_inner && outer->harmless);
    error.fatal = !error.harmless && (announces_end(heading) || (is_inner && outer->fatal));
    return error;
  }

  bool follows_line(const Writer& writer) const {
    return writer.last_line && errors_[*writer.last_line].chain.front().lines.back() == writer.previous;
  }

  // Rust gives the place of a panic on one line, and its message on the next.
  bool read_panic(const Writer& writer, const LogEntry& entry) {
    static const RE2 panic(R"(^thread '.*panicked at \S+:$)");
    if (!writer.last_line || !follows_line(writer) || (entry.stamped && entry.logger.empty()) ||
        !RE2::PartialMatch(writer.previous->text, panic))
      return false;
    errors_[*writer.last_line].chain.front().lines.push_back(&entry);
    return true;
  }

  bool read_traceback(Writer& writer, const LogEntry& entry) {
    static const RE2 header(R"((.*?)(?:Exception Group )?Traceback \(most recent call last\):$)");
    static const RE2 frame(R"re(^\s*File "([^"]*)", line (\d+)(,?)(?: in (.*))?$)re");
    static const RE2 link(R"(^(?:(During handling of)|The) (?:the )?above exception|^ *\+[-+]+ \d+ -+$)");
    static const RE2 marks(R"(^[\s^~]*$|^\s*\.\.\.<\d+ lines>|^\s*\[Previous line)");
    CodeFrame at;
    std::string part;
    if (RE2::PartialMatch(entry.text, link, &part)) {
      if (writer.last_error) writer.chained = !part.empty();
    } else if (RE2::PartialMatch(entry.text, header, &part)) {
      writer.traceback = announced(writer, entry, part);
      // A logger's message above its traceback is no error of its own.
      if (!entry.logger.empty() && follows_line(writer)) errors_[*writer.last_line].harmless = true;
      writer.crash.reset();
    } else if (RE2::PartialMatch(entry.text, frame, &at.file, &at.line, &part, &at.function)) {
      if (writer.crash && part.empty()) {
        // A dump has the innermost frame first, and one stack for each thread.
        std::vector<CodeFrame>& frames = errors_[*writer.crash].chain.front().frames;
        if (frames.empty() || writer.previous->text.starts_with("Current thread")) frames = {at};
        return true;
      }
      if (!writer.traceback) writer.traceback = announced(writer, entry, "");
      writer.traceback->chain.front().frames.push_back(at);
    } else if (writer.traceback && entry.text.starts_with(' ')) {
      std::vector<CodeFrame>& frames = writer.traceback->chain.front().frames;
      if (!frames.empty() && !RE2::PartialMatch(entry.text, marks))
        frames.back().source.append(frames.back().source.empty() ? "" : " ").append(trim(entry.text));
    } else {
      return false;
    }
    writer.in_message = false;
    return true;
  }

  // Below a traceback, a class may have any name. Elsewhere only its name tells an exception from other text.
  static std::string exception_type(const Writer& writer, const LogEntry& entry) {
    static const RE2 any(R"(^((?:[\w<>]+\.)*_?[A-Z]\w*|(?:\w+\.)+\w+)(?:\([\w.]+\))?(?::$|: |$))");
    static const RE2 named(R"(^((?:\w+\.)*(?:\w+Error|\w*Exception))(?:\([\w.]+\))?: )");
    static const RE2 native(R"(^terminate called after throwing an instance of '(.*)')");
    std::string type;
    const bool is_continuation = writer.in_message && writer.previous->text.ends_with(':');
    if (writer.traceback && !(entry.stamped && entry.logger.empty()) && RE2::PartialMatch(entry.text, any, &type))
      return type;
    if (!is_continuation && RE2::PartialMatch(entry.text, named, &type)) return type;
    return RE2::PartialMatch(entry.text, native, &type) ? type : "";
  }

  bool read_exception(Writer& writer, const LogEntry& entry) {
    static const RE2 outermost("<module>|_run_module_as_main|_bootstrap|spawn_main");
    const std::string type = exception_type(writer, entry);
    if (type.empty()) return false;
    LoggedError error = writer.traceback ? *std::move(writer.traceback) : announced(writer, entry, "");
    Raised& raised = error.chain.front();
    raised.type = type;
    raised.lines = {&entry};
    raised.while_handling = writer.chained.value_or(false);
    error.uncaught =
        entry.logger.empty() && !raised.frames.empty() && RE2::FullMatch(raised.frames[0].function, outermost);
    error.fatal = error.fatal || announces_end(entry.text) ||
                  (error.uncaught && contains(raised.frames[0].file, "/multiprocessing/"));
    error.harmless = error.harmless || std::ranges::any_of(raised.frames, [](const CodeFrame& it) {
                       return it.file.ends_with("resource_tracker.py");
                     });
    if (writer.chained) {
      LoggedError& whole = errors_[*writer.last_error];
      whole.chain.push_back(std::move(raised));
      whole.uncaught = whole.uncaught || error.uncaught;
    } else {
      writer.last_error = errors_.size();
      errors_.push_back(std::move(error));
    }
    writer.traceback.reset();
    writer.chained.reset();
    writer.in_message = true;
    return true;
  }

  bool read_message(Writer& writer, const LogEntry& entry) {
    const bool is_unmarked = entry.logger.empty();
    if (writer.in_message && is_unmarked) {
      const bool is_over =
          !errors_[*writer.last_error].fatal && progress_.upper_bound(writer.previous->number) != progress_.end();
      writer.in_message = !is_over && !entry.stamped && !stands_alone(entry.text) && work_in(entry) == Work::kNone;
    }
    if (announces_end(entry.text) && !entry.text.starts_with(' ')) writer.in_message = false;
    if (writer.in_message) errors_[*writer.last_error].chain.back().lines.push_back(&entry);
    return writer.in_message;
  }

  void read_line(Writer& writer, const LogEntry& entry) {
    if (const Work work = work_in(entry); work != Work::kNone) {
      work_[entry.process].insert(entry.number);
      if (work == Work::kProgress) {
        progress_.insert(entry.number);
        own_progress_[entry.process].insert(entry.number);
      }
      return;
    }
    if (entry.text.starts_with(' ') && follows_line(writer))
      errors_[*writer.last_line].chain.front().lines.push_back(&entry);
    if (entry.level == Level::kInfo || entry.text.starts_with(' ')) return;
    writer.last_line = errors_.size();
    if (entry.text.starts_with("Fatal Python error")) writer.crash = errors_.size();
    LoggedError& error = errors_.emplace_back();
    error.chain.push_back({.lines = {&entry}});
    error.harmless = is_warning(entry) || announces_no_harm(entry.text) || says_it_goes_on(entry.text);
    error.fatal = !error.harmless && announces_end(entry.text);
  }

  std::map<std::string, Writer> writers_;
  std::vector<LoggedError> errors_;
  std::map<std::string, std::set<size_t>> work_;          // By process: the numbers of its lines that show any work.
  std::set<size_t> progress_;                             // The numbers of the lines that show progress.
  std::map<std::string, std::set<size_t>> own_progress_;  // The same, by process.
};

}  // namespace

Alarm alarm_of(const std::string& text) {
  static const RE2 settings(R"(^\w+: +(- |[\w .]+= )|\w=\S+, \w+=\S+, \w+=\S+, \w+=)");
  static const RE2 plain(
      R"((?i)\b(error|fatal|panicked)\b|assert|\.(c|cc|cpp|cu|cuh|h|hpp):\d+: |undefined reference|NCCL WARN)");
  static const RE2 faint(
      R"((?i)\b(fail(ed|s|ure)|cannot|can't|could ?n[o']t|unable|invalid|unknown|unsupported|unexpected|missing|)"
      R"(not (found|supported|compatible|enough)|no such|denied|requires|mismatch|out of memory|exit code)\b)");
  if (RE2::PartialMatch(text, settings)) return Alarm::kNone;
  if (RE2::PartialMatch(text, plain)) return Alarm::kPlain;
  return RE2::PartialMatch(text, faint) ? Alarm::kFaint : Alarm::kNone;
}

std::vector<LoggedError> read_errors(const std::vector<LogEntry>& entries) {
  ErrorReader reader;
  for (const LogEntry& entry : entries) reader.read(entry);
  return reader.finish();
}

}  // namespace sparkd::core
