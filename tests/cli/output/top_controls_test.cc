#include "cli/output/top_controls.h"

#include <rapidcheck/gtest.h>

#include "cli/output/screen.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using cli::TopControls;

TEST(TopKeys, AreNamedWhateverElseTheTerminalSends) {
  EXPECT_THAT(cli::keys_in("\x1b[A\x1bOBQ\x1b[6~\x1b[1;5S\xc3\x1b"),
              ElementsAre("up", "down", "q", "page-down", "\x1b[1;5s", "\xc3", "escape"));
}

TEST(TopKeys, AQuestionLapsesWithItsDeployment) {
  TopControls controls;
  controls.set_deployments({"b", "c"});
  controls.press("s");
  controls.set_deployments({"a", "b", "c"});
  EXPECT_EQ(controls.press("y"), TopControls::Action::kStop);
  EXPECT_EQ(controls.selected(), "b");
  controls.press("r");
  controls.set_deployments({"a", "c"});
  EXPECT_EQ(controls.press("y"), std::nullopt);
}

TEST(TopKeys, TheSelectionStaysInSightAndLogsShowTheirEnd) {
  core::Strings names;
  for (int number = 10; number < 60; ++number) names.push_back(fmt::format("d{}", number));
  const std::string text = "title\n\nheading\n" + core::join(names, "\n");
  TopControls controls;
  controls.set_deployments(names);
  for (const char* key : {"down", "up"}) {
    for (int times = 0; times < 60; ++times) {
      EXPECT_THAT(controls.frame(text, 80, 10), HasSubstr(controls.selected()));
      controls.press(key);
    }
  }
  controls.press("l");
  EXPECT_THAT(controls.frame(text, 80, 4), ::testing::StartsWith("d58\nd59\n\n"));
  controls.press("up");
  EXPECT_THAT(controls.frame(text, 80, 4), ::testing::StartsWith("d57\nd58\n… and 1 more line\n"));
}

RC_GTEST_PROP(TopKeys, NothingIsStoppedButByAYesToTheQuestion, ()) {
  const auto keys = *rc::gen::container<core::Strings>(
      rc::gen::element<std::string>("s", "r", "y", "n", "l", "w", "up", "down", "page-down", "escape"));
  TopControls controls;
  controls.set_deployments({"a", "b"});
  std::string shown;
  for (const std::string& key : keys) {
    if (controls.press(key)) RC_ASSERT(key == "y" && shown.ends_with(controls.selected() + "? [y/N]"));
    shown = controls.frame("1\n2\n3\n4\n5\n6", 80, 5);
    RC_ASSERT(core::split(shown, '\n').size() <= 5U);
  }
}

}  // namespace
}  // namespace sparkd::test
