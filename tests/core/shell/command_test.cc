#include "core/shell/command.h"
#include "core/shell/repair.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

Result<Command> parse(const std::string& text) {
  return Command::parse(text, [](const Statement& statement) { return runs(statement, {"vllm", "serve"}); });
}

std::string with_flag(const std::string& text) {
  Command command = must(parse(repair_continuations(text)));
  command.append({"--x"});
  return command.text();
}

Strings values_of(const Statement& statement) {
  Strings values;
  for (const Word& word : statement) values.push_back(word.value);
  return values;
}

TEST(Command, AttachesFlagsToTheEngineWhereverItStands) {
  EXPECT_EQ(with_flag("vllm serve m # note"), "vllm serve m --x # note");
  EXPECT_EQ(with_flag("cd /a && exec /bin/vllm serve m 2>&1 | tee log\necho done"),
            "cd /a && exec /bin/vllm serve m --x 2>&1 | tee log\necho done");
  EXPECT_EQ(with_flag("echo vllm serve\nvllm serve $(ls 'a)' | head) \"b;c\""),
            "echo vllm serve\nvllm serve $(ls 'a)' | head) \"b;c\" --x");
  EXPECT_EQ(with_flag("cat <<'E' >f\nvllm serve it's\nE\nvllm serve m"),
            "cat <<'E' >f\nvllm serve it's\nE\nvllm serve m --x");
  EXPECT_EQ(with_flag("if a; then vllm serve m; else vllm serve n; fi"),
            "if a; then vllm serve m --x; else vllm serve n --x; fi");
  EXPECT_EQ(with_flag("./start.sh m | tee log"), "./start.sh m --x | tee log");
}

TEST(Command, MendsContinuations) {
  EXPECT_EQ(with_flag("vllm serve m \\ \t\n  --a \\\n"), "vllm serve m \\\n  --a --x");
  EXPECT_EQ(with_flag("vllm serve m \\\n  # --old \\\n\n  --a \\ # why\n  --b"),
            "vllm serve m \\\n\\\n\\\n  --a \\\n  --b --x");
  EXPECT_EQ(with_flag("vllm serve m \\\n  # --old"), "vllm serve m --x \n  # --old");
}

TEST(Command, ReadsSetsAndRemovesFlagsInEverySpelling) {
  const Flag flag{"--tensor-parallel-size", "-tp"};
  Command command = must(parse("vllm serve m -tp 1 \\\n --tensor_parallel_size='4' --seed -1 --port $PORT"));
  EXPECT_EQ(command.value(flag)->value, "4");
  EXPECT_EQ(command.value({"--seed"})->value, "-1");
  EXPECT_FALSE(command.value({"--port"})->literal);
  command.set(flag, {"2"});
  EXPECT_EQ(command.text(), "vllm serve m -tp 2 \\\n --tensor_parallel_size 2 --seed -1 --port $PORT");
  command.remove(flag);
  EXPECT_EQ(command.text(), "vllm serve m --seed -1 --port $PORT");
}

TEST(Command, NamesTheLineOfASlip) {
  const auto check = [](const std::string& text) { return error_of(check_statements(text, must(scan_shell(text)))); };
  EXPECT_THAT(check("vllm serve m \\\n --a\n --b"),
              HasSubstr("line 3 of the command: a line starts with the flag --b"));
  EXPECT_THAT(check("vllm serve m \\\n –port 1"),
              HasSubstr("line 2 of the command: the command holds the typographic –"));
  EXPECT_EQ(check("vllm serve m --text '“quoted”' # “fine”"), "no error");
  EXPECT_THAT(error_of(parse("true\nvllm serve 'm")),
              HasSubstr("line 2 of the command: a single quote is never closed"));
  EXPECT_THAT(error_of(parse(replace_all(std::string(100, 'x'), "x", "$("))), HasSubstr("nested"));
}

TEST(Command, AppendedWordsReadBackByteForByte) {
  for_all([](const Strings& words) {
    Command command = must(parse("a=1\nvllm serve m >log # done"));
    command.append(words);
    Strings expected{"vllm", "serve", "m"};
    expected.insert(expected.end(), words.begin(), words.end());
    RC_ASSERT(values_of(command.words()) == expected);
  });
}

TEST(Command, AppendingToAnyScriptChangesOnlyTheServersLastWord) {
  for_all(
      [] {
        const std::string text =
            text_from({"vllm serve ", "m", " ",  " ", "\n", "\\\n", "'a b'", "\"$x\"", "$(y)", "${z}",
                       ";",           "|", "&&", "#", ">f", "`",    "(",     ")",      "<<E",  "\\"});
        Result<Command> command = parse(repair_continuations(text));
        if (!command) return;
        Strings expected = values_of(command->words());
        expected.emplace_back("--x");
        command->append({"--x"});
        RC_ASSERT(values_of(command->words()) == expected);
      },
      3000);
}

}  // namespace
}  // namespace sparkd::test
