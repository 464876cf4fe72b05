#include "core/plan/models.h"

#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

const char* const kUnpinned = "model: org/m\ncontainer: i\ncommand: vllm serve {model}\n";

TEST(Pins, AStoredCommitReplacesABranch) {
  const v1::Launch launch = Request(kUnpinned).set("model_revision", "main").launch();
  const v1::Launch pinned = must(with_model_commit(launch, "abc1234"));
  EXPECT_EQ(pinned.models(0).revision(), "abc1234");
  EXPECT_THAT(pinned.command(), AllOf(HasSubstr("--revision abc1234"), Not(HasSubstr("main"))));
}

}  // namespace
}  // namespace sparkd::test
