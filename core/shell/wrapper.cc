#include "core/shell/wrapper.h"

#include <ranges>

#include <re2/re2.h>

#include "core/shell/repair.h"

namespace sparkd::core {
namespace {

constexpr const char* kReadProfile =
    R"(. /etc/profile; for f in ~/.bash_profile ~/.bash_login ~/.profile; do [ -r "$f" ] && { . "$f"; break; }; done; true)";
// Most .bashrc files return at once unless the shell really is interactive.
constexpr const char* kReadBashrc = R"sh(eval "$(bash -i -c 'export -p >&3' 3>&1 >/dev/null 2>&1 </dev/null)"; true)sh";
constexpr const char* kWaitAtExit = R"( trap "wait $!; exit \$?" EXIT;)";

std::string as_written(std::string_view text, const Word& word) {
  return std::string(text.substr(word.span.begin, word.span.end - word.span.begin));
}

// Reads the options from `at` on, and returns whether they ask for a script.
bool read_shell_options(const Statement& words, size_t& at, ShellCall& call) {
  static const RE2 letters("-[cliveuxm]*o?");
  std::string given;
  for (; at < words.size() && words[at].value.starts_with('-'); ++at) {
    const std::string& option = words[at].value;
    if (option == "--login") given += 'l';
    if (has(words_of("-- --login --noprofile --norc"), option)) continue;
    if (!RE2::FullMatch(option, letters)) return false;
    given += option;
    if (option.ends_with('o') && at + 1 < words.size())
      call.script += fmt::format("set -o {}; ", shell_quote(words[++at].value));
  }
  call.login = contains(given, "l");
  call.interactive = contains(given, "i");
  std::erase_if(given, [](char it) { return it != 'c' && it != 'e' && it != 'u' && it != 'x'; });
  if (std::erase(given, 'c') == 0) return false;
  if (!given.empty()) call.script += fmt::format("set -{}; ", given);
  return at < words.size();
}

// The outer shell has also filled the variables that stand within the script's single quotes.
std::string script_in(std::string_view text, const Word& word) {
  static const RE2 variable(R"(\$(?:\w+|\{[^}]*\}))", RE2::Latin1);
  if (word.literal || contains(as_written(text, word), "\\$")) return word.value;
  std::string script;
  bool in_double = false;
  for (size_t at = 0; at < word.value.size(); ++at) {
    const char letter = word.value[at];
    const size_t end = letter == '\'' && !in_double ? word.value.find('\'', at + 1) : std::string::npos;
    if (end == std::string::npos) {
      in_double = in_double != (letter == '"');
      script += letter;
      if (letter == '\\' && at + 1 < word.value.size()) script += word.value[++at];
      continue;
    }
    std::string inside = word.value.substr(at, end + 1 - at);
    RE2::GlobalReplace(&inside, variable, R"('"\0"')");
    script += inside;
    at = end;
  }
  return script;
}

// Puts the arguments in place of "$@". Returns nothing if the script takes them in any other way.
std::optional<std::string> with_arguments(std::string script, const Strings& arguments) {
  static const RE2 positional(R"(\$\{?[0-9@*#])", RE2::Latin1);
  if (arguments.empty()) return script;
  const std::string before = script;
  script = replace_all(script, R"("$0" "$@")", join(arguments, " "));
  for (const char* all : {R"("$@")", R"("${@}")", "$@"})
    script = replace_all(script, all, join({arguments.begin() + 1, arguments.end()}, " "));
  if (RE2::PartialMatch(script, positional) || (script == before && arguments.size() > 1)) return std::nullopt;
  return script;
}

std::string without_shells(std::string text, const Command::Recogniser& is_server, int depth, Strings& prelude) {
  const Script script = depth > 0 ? scan_shell(text).value_or(Script()) : Script();
  for (auto statement = script.statements.rbegin(); statement != script.statements.rend(); ++statement) {
    const std::optional<ShellCall> call = shell_call(text, *statement);
    if (!call) continue;
    Strings lines;
    if (call->login) lines.emplace_back(kReadProfile);
    if (call->interactive) lines.emplace_back(kReadBashrc);
    std::string inner = without_shells(repair_continuations(call->script), is_server, depth - 1, lines);
    const Script found = scan_shell(inner).value_or(Script());
    const bool whole = script.statements.size() == 1 && trim(text.substr(call->span.end)).empty();
    if (!whole && std::ranges::none_of(found.statements, is_server)) continue;
    for (const std::string& line : lines) {
      if (!has(prelude, line)) prelude.push_back(line);
    }
    if (whole) return inner;
    const bool needs_line = !found.comments.empty() || contains(inner, "<<");
    text.replace(call->span.begin, call->span.end - call->span.begin,
                 fmt::format("( {}{})", inner, needs_line ? "\n" : " "));
  }
  return text;
}

// Returns the place of the `&` that sends the statement, or its pipeline, to the background.
size_t ampersand_after(std::string_view text, const Statement& statement) {
  for (size_t at = statement.back().span.end; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == '\\' || has(words_of(">& <& |& &>"), rest.substr(0, 2))) {
      ++at;
    } else if (rest[0] == '\'' || rest[0] == '"') {
      at = std::min(text.find(rest[0], at + 1), text.size());
    } else if (rest.starts_with("&&") || contains("\n;#", rest.substr(0, 1))) {
      break;
    } else if (rest[0] == '&') {
      return at;
    }
  }
  return std::string_view::npos;
}

// Returns whether the statement only lets go of the server, or keeps the shell from ending.
bool stands_in_for_waiting(const Statement& statement) {
  Strings words;
  for (const Word& word : statement) words.push_back(word.value);
  if (words.front() == "exec") words.erase(words.begin());
  return statement.front().value == "disown" || has(Strings{"sleep infinity", "tail -f /dev/null"}, join(words, " "));
}

}  // namespace

std::optional<ShellCall> shell_call(std::string_view text, const Statement& statement) {
  size_t at = has(words_of("then else do {"), statement.front().value) ? 1 : 0;
  if (at == statement.size()) return std::nullopt;
  ShellCall call{{statement[at].span.begin, statement.back().span.end}};
  const auto name_at = [&] { return at < statement.size() ? split(statement[at].value, '/').back() : ""; };
  for (; at < statement.size(); ++at) {
    const std::string& word = statement[at].value;
    if (contains(word, "=") && is_variable_name(word.substr(0, word.find('=')))) {
      call.script += fmt::format("export {}; ", as_written(text, statement[at]));
    } else if (!has(words_of("exec env nohup"), name_at())) {
      break;
    }
  }
  if (!has(words_of("bash sh dash ash"), name_at()) || !read_shell_options(statement, ++at, call)) return std::nullopt;
  Strings arguments;
  for (size_t next = at + 1; next < statement.size(); ++next) arguments.push_back(as_written(text, statement[next]));
  const std::optional<std::string> script = with_arguments(script_in(text, statement[at]), arguments);
  if (!script) return std::nullopt;
  call.script += trim(*script);
  return call;
}

Unwrapped unwrap_shells(std::string text, const Command::Recogniser& is_server) {
  constexpr int kMaxShells = 3;
  Unwrapped result;
  result.text = without_shells(std::move(text), is_server, kMaxShells, result.prelude);
  return result;
}

std::string in_foreground(const Command& command, const Command::Recogniser& is_server, Strings& warnings) {
  static const RE2 to_a_file(R"([\s\\]*(?:2>&1\s*)?[1&]?>>?\s*([^\s|&;()]+)[\s\\]*(?:2>&1|<\s*/dev/null|[\s\\])*)");
  std::string text = command.text();
  const size_t end = command.words().back().span.end;
  const size_t ampersand = ampersand_after(text, command.words());
  if (ampersand == std::string::npos || contains(text, kWaitAtExit)) return text;
  const std::vector<Statement> statements = scan_shell(text).value_or(Script()).statements;
  const auto any = [&](size_t from, const char* program, const char* word) {
    return std::ranges::any_of(statements, [&](const Statement& it) {
      const auto holds = [&](const char* wanted) { return std::ranges::count(it, wanted, &Word::value) > 0; };
      return it.front().span.begin >= from && it.front().value != "echo" && holds(program) && holds(word);
    });
  };
  if (any(ampersand, "wait", "wait") || any(ampersand, "fg", "fg")) return text;
  if (trim(text.substr(ampersand + 1)).empty()) {
    std::string file;
    if (!RE2::FullMatch(text.substr(end, ampersand - end), to_a_file, &file))
      return std::string(trim(text.substr(0, ampersand)));
    warnings.push_back(fmt::format("the engine runs in the foreground, and writes to `sparkd logs`, not to {}", file));
    return text.substr(0, end);
  }
  if (any(0, "trap", "EXIT")) return text + "\nwait";
  // A trap also holds where the script says `exit`. The last one that is set counts.
  for (const Statement& it : std::views::reverse(statements)) {
    const Span span{it.front().span.begin, it.back().span.end};
    if (span.begin > ampersand && stands_in_for_waiting(it)) text.replace(span.begin, span.end - span.begin, ":");
    const size_t own = span.end == end || (span.end < end && is_server(it)) ? ampersand_after(text, it) : text.size();
    if (own < text.size()) text.insert(own + 1, kWaitAtExit);
  }
  return text;
}

}  // namespace sparkd::core
