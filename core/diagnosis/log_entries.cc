#include "core/diagnosis/log_entries.h"

#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

LogEntry::Level level_in(const std::string& prefix) {
  static const RE2 word(
      R"((?:^|[\s\[=])(DEBUG|TRACE|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL|[DVIWEF])(?:[\s\]:]|\d{3}|$))");
  std::string level;
  if (!RE2::PartialMatch(prefix, word, &level)) return LogEntry::Level::kNone;
  if (level[0] == 'W') return LogEntry::Level::kWarning;
  return contains("ECF", level.substr(0, 1)) ? LogEntry::Level::kError : LogEntry::Level::kInfo;
}

// Returns false if `rest` begins with no prefix.
bool take_prefix(re2::StringPiece& rest, LogEntry& entry) {
  static const RE2 process(R"((\((?:\S+ )?pid=\d+(?:, ip=\S+)?\))"  // vLLM and Ray
                           R"(|\[(?:rank|default)\d+\]:)"           // PyTorch and torchrun
                           R"(|\[\d+,\d+\]<std(?:out|err)>:) ?)");  // mpirun
  static const RE2 daemon(R"(\((?:raylet|autoscaler|gcs_server)[^)]*\) )");
  static const RE2 on_each_line(R"(((?:[A-Z]{4,8} (?:\d\d-\d\d [\d:.]+ )?)?\[?[\w./-]+\.py:\d+\])"  // vLLM
                                R"(|[IWEF]\d{4} [\d:.]+ +\d+ [^\]]*\]) ?)");                        // glog
  static const RE2 on_first_line(
      R"(((?:\[\d\d/\d\d/\d{4}-[\d:]+\] )?\[(?:TRT-LLM|TensorRT-LLM)\](?: ?\[[\w ]+\])+)"       // TensorRT-LLM
      R"(|\[(?:\d{4}-)?\d\d-\d\d[ T]\d\d:\d\d[^\]]*\](?: [\w.]+\.cc:\d+:)?)"                    // SGLang, and Ray's C++
      R"(|\[[IWEF]\d{3,4} [^\]]*\])"                                                            // PyTorch's C++
      R"(|\d+\.\d\d\.\d{3}\.\d{3}(?: [DIWE]\b)?)"                                               // llama.cpp
      R"(|time=\S+ level=[A-Z]+(?: source=\S+)?)"                                               // Ollama
      R"(|\d{4}-\d\d-\d\d[ T][\d:.,]+Z?(?: - [\w.]+)?[\s|-]+[A-Z]{4,8}\b(?: \S+ --| -| *\|)?)"  // Python and Rust
      R"(|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)(?: \d\d-\d\d [\d:]+(?: \[[^\]]*\])?|:[\w.]+:|: *)) ?)");
  std::string prefix;
  if (RE2::Consume(&rest, process, &prefix)) {
    entry.process += prefix;
    return true;
  }
  if (RE2::Consume(&rest, daemon)) return true;
  if (RE2::Consume(&rest, on_each_line, &prefix)) {
    entry.logger += prefix.substr(prefix.find_last_of(" [") + 1);
  } else if (!RE2::Consume(&rest, on_first_line, &prefix)) {
    return false;
  }
  // An inner prefix counts, since that is the output of another process which this one passes on.
  if (const LogEntry::Level level = level_in(prefix); level != LogEntry::Level::kNone) entry.level = level;
  entry.stamped = true;
  return true;
}

}  // namespace

std::vector<LogEntry> read_entries(const std::vector<v1::LogLine>& log) {
  static const RE2 request_log(R"(((Received request|Generated response) \S+.*: |Request \S+ (details|JSON body): |)"
                               R"((Receive|Receive OpenAI|Finish): obj=|"request\.(received|finished)).*)");
  static const RE2 next_writer(R"(\(\w+ pid=\d+\) )");
  static const RE2 group_margin(R"( {2,}[|+](?: |$))");
  static const RE2 nccl_info(R"(\[\d+\] NCCL INFO )");
  std::vector<LogEntry> entries;
  for (size_t number = 0; number < log.size(); ++number) {
    std::string line = printable(log[number].text());
    RE2::Replace(&line, request_log, "");
    for (re2::StringPiece rest(line); !rest.empty();) {
      LogEntry entry{.number = number};
      while (take_prefix(rest, entry)) {
      }
      RE2::Consume(&rest, group_margin);
      re2::StringPiece next;
      const size_t length =
          next_writer.Match(rest, 0, rest.size(), RE2::UNANCHORED, &next, 1) && next.data() > rest.data()
              ? static_cast<size_t>(next.data() - rest.data())
              : rest.size();
      entry.text.assign(rest.data(), length);
      rest.remove_prefix(length);
      entry.text.erase(entry.text.find_last_not_of(" \t") + 1);
      // NCCL's prefix stays, since such a line is no sign of progress either.
      if (RE2::PartialMatch(entry.text, nccl_info)) {
        entry.level = LogEntry::Level::kInfo;
        entry.stamped = true;
      }
      if (!entry.text.empty()) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

}  // namespace sparkd::core
