#include "core/shell/command.h"

#include <algorithm>
#include <array>
#include <cctype>

#include <re2/re2.h>

namespace sparkd::core {
namespace {

std::string flag_name(const Word& word) {
  return word.value.substr(0, word.value.find('='));
}

bool names(const Word& word, const Flag& flag) {
  if (!is_flag(word)) return false;
  const std::string name = replace_all(flag_name(word), "_", "-");
  return std::ranges::any_of(flag, [&](const std::string& written) {
    std::string spelling = replace_all(written, "_", "-");
    const size_t bracket = spelling.find('[');
    if (bracket == std::string::npos) return spelling == name;
    return name.size() >= bracket && spelling.erase(bracket, 1).starts_with(name);
  });
}

// Returns the span of the flag at `at` and the values that follow it.
Span with_values(const Statement& statement, size_t at, size_t max_values) {
  size_t last = at;
  if (contains(statement[at].value, "=")) max_values = 0;
  while (last - at < max_values && last + 1 < statement.size() && !is_flag(statement[last + 1])) ++last;
  return {statement[at].span.begin, statement[last].span.end};
}

std::string quoted(const Strings& words) {
  std::string text;
  for (const std::string& word : words) text += " " + shell_quote(word);
  return text;
}

auto find_program(const Statement& statement, const Strings& program_and_words) {
  return std::ranges::search(statement, program_and_words, [](const Word& word, const std::string& wanted) {
    return word.value == wanted || word.value.ends_with("/" + wanted);
  });
}

bool is_assignment(const Word& word) {
  return contains(word.value, "=") && is_variable_name(word.value.substr(0, word.value.find_first_of("+=")));
}

// Returns false for a statement that only mentions a program, or builds or looks for it.
bool runs_a_program(const Statement& statement) {
  static const Strings keywords = words_of("if then elif else while until do ! {");
  static const Strings others = words_of(
      "fi done esac } wait echo printf tee exit return sleep true which type hash test [ [[ ls cp mv ln rm cd mkdir "
      "chmod cat grep pkill pgrep kill trap disown export set unset cmake make ninja");
  const auto program =
      std::ranges::find_if(statement, [](const Word& it) { return !has(keywords, it.value) && !is_assignment(it); });
  if (program == statement.end() || has(others, program->value)) return false;
  return program->value != "command" || program + 1 == statement.end() || !is_flag(program[1]);
}

// Returns whether `server` is a helper on a port of its own, such as a second model that the script starts first.
bool runs_beside(std::string_view text, const Statement& server, const Statement& main) {
  static const RE2 background(R"(^(?:[^\n;&]|&>|\\\n)*&(?:$|[^&>]))", RE2::Latin1);
  const auto port = [&](const Statement& it) {
    const std::vector<Word> ports = flag_values(text, it, {"--port"});
    return ports.empty() ? "" : ports.back().value;
  };
  const std::string after = replace_all(text.substr(server.back().span.end), ">&", ">");
  return port(server) != port(main) && RE2::PartialMatch(after, background);
}

}  // namespace

bool is_flag(const Word& word) {
  return word.value.size() > 1 && word.value[0] == '-' && (word.value[1] == '-' || std::isalpha(word.value[1]) != 0);
}

std::vector<Word> flag_values(std::string_view text, const Statement& statement, const Flag& flag) {
  std::vector<Word> found;
  bool open = false;
  for (const Word& word : statement) {
    if (!is_flag(word)) {
      if (open) found.push_back(word);
      continue;
    }
    open = names(word, flag);
    if (const size_t equals = word.value.find('='); open && equals != std::string::npos) {
      const bool unquoted =
          text.substr(std::min(word.span.begin, text.size())).starts_with(word.value.substr(0, equals + 1));
      found.push_back({{word.span.begin + (unquoted ? equals + 1 : 0), word.span.end},
                       word.value.substr(equals + 1),
                       word.literal});
      open = false;
    }
  }
  return found;
}

bool runs(const Statement& statement, const Strings& program_and_words) {
  return runs_a_program(statement) && !find_program(statement, program_and_words).empty();
}

std::optional<Word> word_after(const Statement& statement, const Strings& program_and_words) {
  const auto after = find_program(statement, program_and_words).end();
  return after != statement.end() ? std::optional(*after) : std::nullopt;
}

Result<Command> Command::parse(std::string text, Recogniser is_server) {
  Command command(std::move(text), std::move(is_server));
  TRY(command.scan());
  return command;
}

Result<> Command::scan() {
  const Script script = TRY(scan_shell(text_));
  std::vector<Statement> servers;
  std::ranges::copy_if(script.statements, std::back_inserter(servers), is_server_);
  recognised_ = !servers.empty();
  if (!recognised_) {
    const auto last = std::find_if(script.statements.rbegin(), script.statements.rend(), runs_a_program);
    if (last == script.statements.rend())
      return bad_input("the command starts no server", "add the engine's command line");
    servers.push_back(*last);
  }
  const Statement main = servers.back();
  std::erase_if(servers, [&](const Statement& it) { return runs_beside(text_, it, main); });
  servers_ = std::move(servers);
  return {};
}

void Command::apply(const std::vector<Edit>& edits) {
  if (edits.empty()) return;
  const Command before = *this;
  for (size_t left = edits.size(); left > 0; --left) {
    const Edit& edit = edits[left - 1];
    text_.replace(edit.span.begin, edit.span.end - edit.span.begin, edit.text);
  }
  // Whole words are exchanged for quoted ones, so this fails only where a flag was the statement's only word.
  if (!scan()) *this = before;
}

std::optional<Word> Command::assigned(const std::string& name) const {
  std::optional<Word> last;
  for (const Statement& statement :
       scan_shell(text_.substr(0, words().front().span.begin)).value_or(Script()).statements) {
    const bool exports = statement.front().value == "export";
    if (!exports && !std::ranges::all_of(statement, is_assignment)) continue;
    for (const Word& word : statement) {
      if (word.value.starts_with(name + "=")) last = Word{word.span, word.value.substr(name.size() + 1), word.literal};
    }
  }
  return last;
}

bool runs_quoted_script(const Statement& statement) {
  static const RE2 takes_script("-[a-z]*c[a-z]*");
  return std::ranges::any_of(std::array{"bash", "sh"}, [&](const char* shell) {
    for (auto at = find_program(statement, {shell}).end(); at != statement.end() && is_flag(*at); ++at) {
      if (RE2::FullMatch(at->value, takes_script)) return true;
    }
    return false;
  });
}

bool Command::has(const Flag& flag) const {
  return std::ranges::any_of(words(), [&](const Word& word) { return names(word, flag); });
}

Flag Command::parts_of(const Flag& flag) const {
  Flag parts;
  for (const Word& word : words()) {
    const std::string name = flag_name(word);
    if (contains(name, ".") && names({{}, name.substr(0, name.find('.'))}, flag)) parts.push_back(name);
  }
  return parts;
}

std::optional<Word> Command::value(const Flag& flag) const {
  const Statement& all = words();
  const auto last = std::find_if(all.rbegin(), all.rend(), [&](const Word& word) { return names(word, flag); });
  if (last == all.rend()) return std::nullopt;
  const std::vector<Word> found = flag_values(text_, Statement(std::prev(last.base()), all.end()), flag);
  if (found.empty()) return std::nullopt;
  return found.front();
}

std::vector<Word> Command::values(const Flag& flag) const {
  return flag_values(text_, words(), flag);
}

void Command::append(const Strings& words) {
  if (!words.empty()) append_shell_text(quoted(words).substr(1));
}

void Command::append_shell_text(const std::string& text) {
  std::vector<Edit> edits;
  edits.reserve(servers_.size());
  for (const Statement& server : servers_)
    edits.push_back({{server.back().span.end, server.back().span.end}, " " + text});
  apply(edits);
}

void Command::prefix(const std::string& text) {
  const Strings keywords{"then", "else", "do", "{", "exec"};
  std::vector<Edit> edits;
  for (const Statement& server : servers_) {
    const auto program = std::ranges::find_if(server, [&](const Word& word) {
      return !contains(word.value, "=") && std::ranges::count(keywords, word.value) == 0;
    });
    if (program != server.end()) edits.push_back({{program->span.begin, program->span.begin}, text + " "});
  }
  apply(edits);
}

void Command::rewrite(const Word& word, const std::string& shell_text) {
  apply({{word.span, shell_text}});
}

void Command::set(const Flag& flag, const Strings& values, size_t max_values) {
  std::vector<Edit> edits;
  for (const Statement& server : servers_) {
    const size_t before = edits.size();
    for (size_t at = 0; at < server.size(); ++at) {
      if (names(server[at], flag))
        edits.push_back({with_values(server, at, max_values), flag_name(server[at]) + quoted(values)});
    }
    const size_t end = server.back().span.end;
    if (edits.size() == before) edits.push_back({{end, end}, " " + flag.front() + quoted(values)});
  }
  apply(edits);
}

void Command::remove(const Flag& flag, size_t max_values) {
  std::vector<Edit> edits;
  for (const Statement& server : servers_) {
    for (size_t at = 1; at < server.size(); ++at) {
      if (!names(server[at], flag)) continue;
      // The blanks and the line break before the flag go with it, unless a redirection stands there.
      Span span = with_values(server, at, max_values);
      const size_t previous = server[at - 1].span.end;
      if (text_.find_first_not_of(" \t\\\n", previous) == span.begin) span.begin = previous;
      edits.push_back({span, ""});
    }
  }
  apply(edits);
}

}  // namespace sparkd::core
