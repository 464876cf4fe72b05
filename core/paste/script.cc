#include "core/paste/script.h"

#include <re2/re2.h>

#include "core/paste/control_flow.h"
#include "core/paste/docker_calls.h"
#include "core/paste/docker_run.h"
#include "core/recipe/encoding.h"
#include "core/shell/repair.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {
namespace {

// What the `local` names of a function held before.
struct Hidden {
  Strings names;
  ShellMemory memory;
};

// Takes away what is copied along with a command: code fences, and PowerShell's and cmd's marks of continued lines.
std::string without_decoration(std::string text) {
  static const RE2 fence(R"(^(\s*)```\w*(?s)(\n.*\n)```\s*$)", RE2::Latin1);
  static const RE2 from_windows(R"((?m)^docker run(?:[^'"\n]|'[^'\n]*'|"[^"\n]*")* [`^]$)", RE2::Latin1);
  static const RE2 continuation("(?m) [`^]$", RE2::Latin1);
  RE2::Replace(&text, fence, R"(\1\2)");
  if (RE2::PartialMatch(text, from_windows)) RE2::GlobalReplace(&text, continuation, R"( \\)");
  // Lines keep their numbers.
  const std::string blank = text.substr(0, text.find_first_not_of(" \t\n"));
  return std::string(std::ranges::count(blank, '\n'), '\n') + repair_continuations(text);
}

// Refuses the slips that would cut the statement short or change its words.
Result<> check_docker_line(const Passage& passage) {
  static const RE2 placeholder(R"(^[\s\\]*(<[\w ./-]+>))", RE2::Latin1);
  Script lines{{passage.statements[passage.at]}};
  for (const Word& word : lines.statements.front()) {
    if (std::string found; RE2::PartialMatch(passage.text.substr(word.span.end, 200), placeholder, &found))
      return bad_input(fmt::format("{} stands for a value of your own", found), "put that in its place");
  }
  const size_t next = passage.at + 1;
  if (next < passage.statements.size() && trim(passage.gap(next)).empty())
    lines.statements.push_back({passage.statements[next].front()});
  Result<> sound = check_statements(passage.text, lines);
  if (!sound) sound.error().place.clear();
  return sound;
}

class ScriptReader {
 public:
  ScriptReader(std::string source, const Surroundings& around, bool is_template)
      : source_(std::move(source)),
        around_(around),
        shell_(around, [this](const std::string& script) { return output_of(script); }) {
    shell_.in_template = is_template;
    shell_.set_arguments({});
    values()["0"] = values()["BASH_SOURCE"] = around.file;
    values()["PWD"] = around.working_folder;
    values()["UID"] = values()["EUID"] = marked(Mark::kUnknown, "$(id -u)");
    values()["RANDOM"] = marked(Mark::kUnknown, "$RANDOM");
  }

  Result<Listing> read(const std::string& text) {
    TRY(read_passage(without_decoration(text)));
    if (exits_ && listing_.entries.empty() && !shell_.in_template && mentions_docker_run(text))
      return bad_input("the script exits here, before it starts a container",
                       "set what it tests for, or give sparkd the `docker run` line alone", place_);
    for (const std::string& program : others_)
      listing_.notes.push_back({program, "left out, since sparkd runs only the script's container"});
    return std::move(listing_);
  }

 private:
  Values& values() { return shell_.variables.values; }
  DockerCall docker_call(const Strings& words, size_t verb) {
    return {words, verb, shell_.variables, values()["PWD"], place_};
  }

  Result<> read_passage(std::string text) {
    constexpr size_t kMaxDepth = 8;
    constexpr size_t kMaxSteps = 5000;
    Passage passage{std::move(text), {}, depth_ == 0};
    passage.statements = TRY(at(place_, scan_shell(passage.text))).statements;
    if (++depth_ > kMaxDepth)
      return bad_input(fmt::format("functions and files call each other more than {} deep", kMaxDepth),
                       "give sparkd the `docker run` line alone", place_);
    for (; passage.at < passage.statements.size() && !passage.has_ended; ++passage.at) {
      passage.follow_brackets(shell_);
      const size_t begin = passage.statements[passage.at].front().span.begin;
      if (passage.is_top)
        place_ = fmt::format("{}:{}", source_,
                             std::ranges::count(std::string_view(passage.text).substr(0, begin), '\n') + 1);
      if (++steps_ > kMaxSteps)
        return bad_input(fmt::format("the script has more than {} statements", kMaxSteps),
                         "give sparkd the `docker run` line alone", place_);
      if (!define_function(passage)) TRY(at(place_, read_statement(passage)));
    }
    if (!passage.has_ended) passage.follow_brackets(shell_);
    for (const ShellMemory& returned : passage.returns) blur(shell_, returned);
    --depth_;
    return {};
  }

  // Reads what another process runs. Neither its assignments nor its `exit` reach the script.
  Result<> read_apart(std::string text) {
    const ShellMemory before = memory_of(shell_);
    TRY(read_passage(std::move(text)));
    restore(shell_, before);
    exits_ = false;
    return {};
  }

  bool define_function(Passage& passage) {
    const Statement& head = passage.statements[passage.at];
    const bool has_keyword = head.size() > 1 && head.front().value == "function";
    if (!has_keyword && (head.size() > 1 || !trim(passage.gap(passage.at + 1)).starts_with("()"))) return false;
    size_t begin = 0;
    int open = 0;
    for (size_t index = passage.at; index < passage.statements.size(); ++index) {
      for (const Word& word : passage.statements[index]) {
        if (passage.written(word) == "{" && open++ == 0) begin = word.span.end;
        if (passage.written(word) != "}" || open == 0) continue;
        if (--open > 0) continue;
        functions_[head[has_keyword ? 1 : 0].value] = passage.text.substr(begin, word.span.begin - begin);
        passage.at = index;
        return true;
      }
    }
    return false;
  }

  Result<> read_statement(Passage& passage) {
    const std::string gap = passage.gap(passage.at);
    const bool and_then = contains(gap, "&&");
    const bool or_else = !and_then && contains(gap, "||");
    Truth gate = passage.gate_after(gap);
    Statement words = passage.statements[passage.at];
    std::string keyword;
    while (!words.empty() && passage.follow_keyword(words.front().value, gate, shell_)) {
      keyword = words.front().value;
      gate = Truth::kYes;
      words.erase(words.begin());
    }
    const bool negated = !words.empty() && words.front().value == "!";
    if (negated) words.erase(words.begin());
    const auto is_skipped = [](const Passage::Block& it) { return it.runs == Truth::kNo; };
    if (words.empty() || gate == Truth::kNo || std::ranges::any_of(passage.blocks, is_skipped)) return {};
    is_sure_ = gate == Truth::kYes &&
               std::ranges::all_of(passage.blocks, [](const Passage::Block& it) { return it.runs == Truth::kYes; });
    const ShellMemory before = gate == Truth::kMaybe ? memory_of(shell_) : ShellMemory();
    Truth result = keyword == "for" || keyword == "select" ? TRY(begin_loop(words, passage))
                   : keyword == "case"                     ? Truth::kMaybe
                                                           : TRY(run(words, passage));
    if (gate == Truth::kMaybe) blur(shell_, before);
    if (negated) result = opposite(result);
    passage.last = and_then ? std::min(passage.last, result) : or_else ? std::max(passage.last, result) : result;
    if (exits_ || (words.front().value == "return" && keyword != "for" && keyword != "case"))
      exits_ = passage.leave(exits_, gate, shell_);
    return {};
  }

  Result<Truth> begin_loop(const Statement& words, const Passage& passage) {
    values()[words.front().value] = marked(Mark::kUnknown, "each round's $" + words.front().value);
    const Strings unset = shell_.variables.unset;
    const bool is_empty = TRY(expanded(words, 2, passage)).empty();
    shell_.variables.unset = unset;
    return is_empty ? Truth::kNo : Truth::kMaybe;
  }

  Result<Strings> expanded(const Statement& words, size_t from, const Passage& passage) {
    Strings all;
    const bool is_test = words.front().value == "[[" || words.back().value == "]]";
    for (; from < words.size(); ++from) {
      const std::string_view written = passage.written(words[from]);
      const Strings more = is_test ? Strings{TRY(shell_.value(written))} : TRY(shell_.words(written));
      all.insert(all.end(), more.begin(), more.end());
      if (constexpr size_t kMaxWords = 2000; all.size() > kMaxWords)
        return bad_input(fmt::format("a statement has more than {} words", kMaxWords), "shorten it");
    }
    return all;
  }

  // Returns false if the word is no assignment.
  Result<bool> assign(std::string_view written) {
    const std::string name(written.substr(0, name_length(written)));
    const bool appends = written.substr(name.size()).starts_with("+=");
    if (name.empty() || (!appends && !written.substr(name.size()).starts_with('='))) return false;
    written.remove_prefix(name.size() + (appends ? 2 : 1));
    if (!written.starts_with('(')) {
      const std::string value = TRY(shell_.value(written));
      values()[name] = appends ? values()[name] + value : value;
      return true;
    }
    Passage list{std::string(written.substr(1, written.size() - 2))};
    Statement words{Word()};
    for (const Statement& line : TRY(scan_shell(list.text)).statements)
      words.insert(words.end(), line.begin(), line.end());
    const Strings items = TRY(expanded(words, 1, list));
    Strings& array = shell_.arrays[name];
    if (!appends) array.clear();
    array.insert(array.end(), items.begin(), items.end());
    return true;
  }

  // Keeps what the names of a declaration hold, if it makes them a function's own.
  void hide_names(const Statement& statement) {
    if (calls_.empty() || !has(words_of("local declare typeset"), statement.front().value)) return;
    Hidden& hidden = calls_.back();
    for (size_t index = 1; index < statement.size(); ++index) {
      const std::string& word = statement[index].value;
      if (word.starts_with('-') && contains(word, "g")) return;
      const std::string name = word.substr(0, name_length(word));
      if (name.empty() || has(hidden.names, name)) continue;
      hidden.names.push_back(name);
      if (values().contains(name)) hidden.memory.values[name] = values().at(name);
      hidden.memory.arrays[name] = shell_.arrays[name];
      if (name != word) continue;
      values().erase(name);
      shell_.arrays.erase(name);
    }
  }

  Result<> call_function(const std::string& body, const Strings& arguments) {
    const Strings own = shell_.arrays["@"];
    shell_.set_arguments(arguments);
    calls_.emplace_back();
    TRY(read_passage(body));
    const Hidden& hidden = calls_.back();
    for (const std::string& name : hidden.names) values().erase(name);
    values().insert(hidden.memory.values.begin(), hidden.memory.values.end());
    for (const auto& [name, items] : hidden.memory.arrays) shell_.arrays[name] = items;
    calls_.pop_back();
    shell_.set_arguments(own);
    return {};
  }

  Result<Truth> run(const Statement& statement, const Passage& passage) {
    const bool declares = has(words_of("export local declare readonly typeset"), statement.front().value);
    if (declares || std::ranges::all_of(statement, [&](const Word& it) {
          const std::string_view rest = passage.written(it).substr(name_length(passage.written(it)));
          return rest.starts_with('=') || rest.starts_with("+=");
        })) {
      hide_names(statement);
      for (const Word& word : statement) TRY(assign(passage.written(word)));
      return contains(statement.back().value, "$(") && !declares ? Truth::kMaybe : Truth::kYes;
    }
    const Strings unset = shell_.variables.unset;
    const Strings words = TRY(expanded(statement, 0, passage));
    if (words.empty()) return Truth::kYes;
    if (const std::optional<size_t> verb = find_docker_verb(words, "run")) {
      TRY(check_docker_line(passage));
      add_container(docker_call(words, *verb), around_, listing_);
      return Truth::kMaybe;
    }
    if (const std::optional<size_t> verb = find_docker_verb(words, "exec");
        verb && enter_container(docker_call(words, *verb), around_, listing_))
      return Truth::kMaybe;
    if (TRY(read_called_script(words)) || TRY(read_other_file(words))) return Truth::kMaybe;
    shell_.variables.unset = unset;
    return run_built_in(words);
  }

  // Returns whether the words call a script that has now been read too.
  Result<bool> read_called_script(const Strings& words) {
    const Strings arguments(words.begin() + 1, words.end());
    if (functions_.contains(words.front())) {
      TRY(call_function(functions_.at(words.front()), arguments));
      return true;
    }
    std::optional<std::string> script;
    if (words.front() == "eval") script = join(arguments, " ");
    if ((words.front() == "source" || words.front() == ".") && !arguments.empty()) {
      if (const std::optional<std::string> bytes = file_at(arguments.front()))
        script = TRY(decode_text(*bytes, arguments.front()));
    }
    Strings quoted = words;
    for (std::string& word : quoted) word = shell_quote(word);
    const std::string line = join(quoted, " ");
    if (const std::optional<ShellCall> call = shell_call(line, TRY(scan_shell(line)).statements.front());
        call && mentions_docker_run(call->script)) {
      TRY(read_apart(call->script));
      return true;
    }
    if (script) TRY(read_passage(*script));
    return script.has_value();
  }

  // Returns whether the words run a file with a `docker run` in it, which has now been read too.
  Result<bool> read_other_file(const Strings& words) {
    const auto program = std::ranges::find_if(words, [](const std::string& it) {
      return !contains(it, "=") && !has(words_of("env exec nohup sudo bash sh"), split(it, '/').back());
    });
    if (program == words.end() || (!contains(*program, "/") && !program->ends_with(".sh"))) return false;
    const std::string path = shell_.variables.path_here(*program, values()["PWD"]).value_or("");
    const std::optional<std::string> bytes = path != values()["0"] ? file_at(path) : std::nullopt;
    if (!bytes || !bytes->starts_with("#!") || !mentions_docker_run(*bytes)) return false;
    const ShellMemory before = memory_of(shell_);
    for (auto it = words.begin(); it != program; ++it) {
      if (contains(*it, "=")) values()[split(*it, '=').front()] = it->substr(it->find('=') + 1);
    }
    values()["0"] = values()["BASH_SOURCE"] = path;
    shell_.set_arguments({program + 1, words.end()});
    TRY(read_apart(without_decoration(TRY(decode_text(*bytes, path)))));
    restore(shell_, before);
    return true;
  }

  std::optional<std::string> file_at(const std::string& path) {
    return shell_.variables.path_here(path, values()["PWD"]).and_then(around_.read).value_or(std::nullopt);
  }

  Truth run_built_in(const Strings& words) {
    const std::string& program = words.front();
    if (has(words_of("[ [[ test"), program) || words.back() == "]]" || (program == "0" && words.size() > 1))
      return evaluate_test(words, shell_.variables, around_, values()["PWD"]);
    // With no arguments, a loop over them does not run. `0` is what is left of (( $# )).
    if (program == "false" || (shell_.arrays["@"].empty() && (program == "getopts" || program == "0")))
      return Truth::kNo;
    if (program == "cd" && words.size() > 1) values()["PWD"] = path_from(values()["PWD"], words.back());
    exits_ = program == "exit";
    if (program == "set" && words.size() > 1) {
      const auto dashes = std::ranges::find(words, "--");
      const bool has_options = words[1].find_first_of("-+") == 0;
      if (!has_options || dashes != words.end())
        shell_.set_arguments({(has_options ? dashes : words.begin()) + 1, words.end()});
    }
    if (program == "shift" && !shell_.arrays["@"].empty())
      shell_.set_arguments({shell_.arrays["@"].begin() + 1, shell_.arrays["@"].end()});
    for (const std::string& name : program == "read" || program == "unset" ? words : Strings()) {
      values().erase(name);
      if (program == "read") values()[name] = marked(Mark::kUnknown, "what is typed for $" + name);
    }
    if (has(words_of("cd shift unset true : set echo printf exit return sleep"), program)) return Truth::kYes;
    const size_t first = program == "sudo" && words.size() > 1 ? 1 : 0;
    const bool has_verb = words[first] == "docker" && words.size() > first + 1;
    const std::string name =
        shell_.variables.settled(words[first] + (has_verb ? " " + words[first + 1] : "")).value_or("");
    if ((is_sure_ || has_verb) && !name.empty() && !has(others_, name)) others_.push_back(name);
    return Truth::kMaybe;
  }

  // Knows the commands with which scripts find their own folder.
  Result<std::optional<std::string>> output_of(const std::string& script) {
    if (mentions_docker_run(script)) return read_apart(script).map([] { return std::optional<std::string>(); });
    Passage passage{script, scan_shell(script).value_or(Script()).statements};
    std::string folder = values()["PWD"];
    std::string output;
    for (const Statement& statement : passage.statements) {
      const Strings unset = shell_.variables.unset;
      Strings words = TRY(expanded(statement, 0, passage));
      shell_.variables.unset = unset;
      std::erase_if(words, [](const std::string& it) { return has(words_of("-- -P -f"), it); });
      if (words == Strings{"pwd"}) {
        output += folder.starts_with('~') ? marked(Mark::kHome) + folder.substr(1) : folder;
      } else if (words.size() == 2 && words[0] == "cd") {
        folder = path_from(folder, words[1]);
      } else if (words.size() == 2 && (words[0] == "dirname" || words[0] == "basename") &&
                 !has_mark(words[1], Mark::kUnknown)) {
        output += words[0] == "dirname" ? parent_of(words[1]) : split(words[1], '/').back();
      } else if (words.size() == 2 && (words[0] == "realpath" || words[0] == "readlink")) {
        output += path_from(folder, words[1]);
      } else {
        return std::nullopt;
      }
    }
    return output;
  }

  const std::string source_;
  const Surroundings& around_;
  WordExpander shell_;
  Values functions_;
  Listing listing_{"container", "script"};
  Strings others_;
  std::string place_ = source_;
  std::vector<Hidden> calls_;
  size_t depth_ = 0;
  size_t steps_ = 0;
  bool exits_ = false;   // The present statement is an `exit`, or has called a passage that surely ends in one.
  bool is_sure_ = true;  // Whether the present statement runs in any case.
};

}  // namespace

bool mentions_docker_run(std::string_view text) {
  if (!contains(text, "run")) return false;
  static const RE2 call(R"((?i)(?:docker|podman|nerdctl)\w*[}"]*[\s\\]+(?:container[\s\\]+)?run\b)", RE2::Latin1);
  return RE2::PartialMatch({text.data(), text.size()}, call);
}

Result<Listing> read_script(const std::string& text, const std::string& source, const Surroundings& around,
                            bool is_template) {
  return ScriptReader(source, around, is_template).read(text);
}

}  // namespace sparkd::core
