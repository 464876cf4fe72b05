#include "core/paste/control_flow.h"

#include <re2/re2.h>

namespace sparkd::core {
namespace {

Truth truth_of(bool holds) {
  return holds ? Truth::kYes : Truth::kNo;
}

std::string whole_gap(const Passage& passage, size_t index) {
  const std::vector<Statement>& statements = passage.statements;
  const size_t begin = index == 0 ? 0 : statements[index - 1].back().span.end;
  const size_t end = index == statements.size() ? passage.text.size() : statements[index].front().span.begin;
  return passage.text.substr(begin, end - begin);
}

// Takes here-documents, quoted text and comments out of what stands between two statements.
std::string operators_in(std::string gap) {
  static const RE2 document(R"((?:^|[^<])<<-?[ \t]*['"\\]?(\w+))", RE2::Latin1);
  static const RE2 inert(R"('[^']*'|"[^"]*"|#.*|\$\([^)]*\))", RE2::Latin1);
  if (std::string end; RE2::PartialMatch(gap, document, &end))
    RE2::Replace(&gap, RE2(R"((?ms)\n.*?^\s*)" + end + "$", RE2::Latin1), "");
  RE2::GlobalReplace(&gap, inert, "");
  return gap;
}

}  // namespace

Truth opposite(Truth truth) {
  return truth == Truth::kMaybe ? truth : truth_of(truth == Truth::kNo);
}

Truth evaluate_test(Strings words, Variables& variables, const Surroundings& around, const std::string& folder) {
  std::erase_if(words, [](const std::string& it) { return has(words_of("[ [[ ] ]] test"), it); });
  if (!words.empty() && words.front() == "!")
    return opposite(evaluate_test({words.begin() + 1, words.end()}, variables, around, folder));
  for (std::string& word : words) {
    const Result<std::string> known = variables.settled(word);
    if (!known || (known->empty() && !word.empty()) || has_mark(word, Mark::kPlaceholder)) return Truth::kMaybe;
    word = *known;
  }
  if (words.size() == 2 && (words[0] == "-z" || words[0] == "-n"))
    return truth_of(words[1].empty() == (words[0] == "-z"));
  if (words.size() == 2 && words[0] == "-f" && !around.file.empty()) {
    // A file that is there may be too large to read.
    const auto bytes = variables.path_here(words[1], folder).and_then(around.read);
    return truth_of(!bytes || bytes->has_value());
  }
  if (words.size() != 3 || words[2].find_first_of("*?[") != std::string::npos) return Truth::kMaybe;
  if (has(words_of("= == != -eq -ne"), words[1]))
    return truth_of((words[0] == words[2]) != (words[1] == "!=" || words[1] == "-ne"));
  const std::optional<int64_t> left = to_integer(words[0]);
  const std::optional<int64_t> right = to_integer(words[2]);
  if (!left || !right || !has(words_of("-gt -ge -lt -le"), words[1])) return Truth::kMaybe;
  return truth_of(*left == *right ? words[1][2] == 'e' : (*left > *right) == (words[1][1] == 'g'));
}

ShellMemory memory_of(const WordExpander& shell) {
  return {shell.variables.values, shell.arrays};
}

void restore(WordExpander& shell, const ShellMemory& before) {
  shell.variables.values = before.values;
  shell.arrays = before.arrays;
}

void blur(WordExpander& shell, const ShellMemory& before) {
  const auto unknown = [](const std::string& it) { return marked(Mark::kUnknown, "which branch sets $" + it); };
  for (auto& [name, value] : shell.variables.values) {
    if (!before.values.contains(name) || before.values.at(name) != value) value = unknown(name);
  }
  for (auto& [name, items] : shell.arrays) {
    if (items != (before.arrays.contains(name) ? before.arrays.at(name) : Strings())) items = {unknown(name)};
  }
}

std::string_view Passage::written(const Word& word) const {
  return std::string_view(text).substr(word.span.begin, word.span.end - word.span.begin);
}

std::string Passage::gap(size_t index) const {
  const std::string between = whole_gap(*this, index);
  return between.substr(0, between.find('#'));
}

Truth Passage::gate_after(std::string_view operators) const {
  return contains(operators, "&&") ? last : contains(operators, "||") ? opposite(last) : Truth::kYes;
}

void Passage::follow_brackets(WordExpander& shell) {
  constexpr size_t kMaxBlocks = 200;
  const std::string operators = operators_in(whole_gap(*this, at));
  for (size_t index = 0; index < operators.size(); ++index) {
    if (operators[index] == '(' && blocks.size() < kMaxBlocks) {
      const Truth gate = gate_after(std::string_view(operators).substr(0, index));
      blocks.push_back({gate, Truth::kNo, memory_of(shell), true});
    } else if (operators[index] == ')' && !blocks.empty() && blocks.back().is_subshell) {
      restore(shell, blocks.back().before);
      blocks.pop_back();
    }
  }
}

bool Passage::follow_keyword(const std::string& word, Truth gate, WordExpander& shell) {
  if (has(words_of("if while for until select case {"), word)) {
    blocks.push_back({gate, Truth::kNo, memory_of(shell)});
    blocks.push_back({word == "case" || word == "until" ? Truth::kMaybe : Truth::kYes, Truth::kNo, memory_of(shell)});
    return true;
  }
  if (blocks.empty() || blocks.back().is_subshell || !has(words_of("then do elif else fi done esac }"), word))
    return false;
  Block& block = blocks.back();
  if (block.runs == Truth::kMaybe) blur(shell, block.before);
  block.before = memory_of(shell);
  block.runs = opposite(block.taken);
  if (word == "then" || word == "do") {
    block.runs = std::min({block.runs, last, word == "do" ? Truth::kMaybe : Truth::kYes});
    block.taken = std::max(block.taken, last);
  } else if (word != "elif" && word != "else") {
    blocks.pop_back();
    if (blocks.back().runs == Truth::kMaybe) blur(shell, blocks.back().before);
    blocks.pop_back();
  }
  return true;
}

bool Passage::leave(bool is_exit, Truth gate, const WordExpander& shell) {
  for (size_t index = blocks.size(); index-- > 0;) {
    Block& block = blocks[index];
    if (block.is_subshell) {
      if (gate == Truth::kYes) block.runs = Truth::kNo;
      last = Truth::kMaybe;
      return false;
    }
    gate = std::min(gate, block.runs);
  }
  has_ended = gate == Truth::kYes;
  if (!is_exit && !has_ended) returns.push_back(memory_of(shell));
  return is_exit && has_ended && returns.empty();
}

}  // namespace sparkd::core
