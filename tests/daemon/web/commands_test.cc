#include "daemon/web/commands.h"

#include <rapidcheck/gtest.h>

#include "core/report/json.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

RC_GTEST_PROP(ConsoleCommands, KeepTheirWordsAndSurviveAnyDamage, ()) {
  auto words = *rc::gen::container<core::Strings>(rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127)));
  words.insert(words.begin(), "why");
  std::string body = core::dump({{"words", words}, {"input", words.back()}}, -1);
  const daemon::ConsoleCommand command = must(daemon::parse_command(body));
  RC_ASSERT(command.words == words && command.input == words.back());
  body.replace(*rc::gen::inRange<size_t>(0, body.size()), *rc::gen::inRange<size_t>(0, 9),
               *rc::gen::element<std::string>("", "[", "]", "{}", "\"", "1", "null", "\xff", ","));
  const Result<daemon::ConsoleCommand> damaged = daemon::parse_command(body);
  if (damaged) RC_ASSERT(damaged->words.front() == "why");
}

TEST(ConsoleCommands, GetNoneOfTheControllersSecretsOrFolders) {
  const platform::Spawn process = daemon::process_for(
      {{"why", "a b"}}, {}, "/home", "/socket",
      {"HF_TOKEN=secret", "XDG_STATE_HOME=/var/lib", "NOTIFY_SOCKET=/n", "HOME=/root", "PATH=/bin", "https_proxy=p"});
  EXPECT_THAT(process.arguments, ElementsAre("sparkd", "why", "a b"));
  EXPECT_THAT(process.environment, ElementsAre("HOME=/home", "SPARKD_SOCKET=/socket", HasSubstr("SPARKD_BY="),
                                               HasSubstr("SPARKD_COPY_OF="), "PATH=/bin", "https_proxy=p"));
}

}  // namespace
}  // namespace sparkd::test
