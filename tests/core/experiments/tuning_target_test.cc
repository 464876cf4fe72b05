#include "core/experiments/tuning_target.h"

#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

TEST(TuningTarget, TheShapeIsThatOfTheCommandAsItWillRun) {
  const auto shape = [](const Request& request) { return must(core::shape_arguments(request.launch())); };
  EXPECT_EQ(shape(Request("model: a/b").set("tensor_parallel", "2")), R"(--tp-size 2 --model "${SPARKD_MODEL_PATH}")");
  EXPECT_EQ(shape(Request("command: vllm serve '/m/a b' -dp 2 -pp 2 -ep -q fp8")),
            "--tp-size 2 --model '/m/a b' --enable-expert-parallel --quantization fp8");
  EXPECT_EQ(shape(Request(R"(command: vllm serve a/b --hf-config-path "$X/model")")),
            R"(--tp-size 1 --model "$X/model")");
}

TEST(TuningTarget, OnlyWhatCanReadTheFileIsTuned) {
  const auto check = [](const Request& request) { return error_of(core::check_tunable(request.launch())); };
  EXPECT_THAT(check(Request("command: vllm serve a/b --moe-backend=flashinfer_b12x")), HasSubstr("only Triton's"));
  EXPECT_EQ(check(Request("command: vllm serve a/b --moe-backend marlin").args({"-sc", R"({"moe_backend":"triton"})"})),
            "no error");
  EXPECT_THAT(check(Request("model: a/b").env("VLLM_BATCH_INVARIANT", "1")), HasSubstr("reads no tuned file"));
  EXPECT_THAT(check(Request("model: a/b\nruntime: sglang")), HasSubstr("the tuner is vLLM's"));
}

TEST(TuningTarget, AFolderThatTheCommandItselfSetsIsOverruledToo) {
  const Request request("command: VLLM_TUNED_CONFIG_FOLDER=/own vllm serve a/b -tp 2");
  const v1::Launch launch = must(core::resolve(request.bundle, {}, request.node, true)).launch;
  const v1::Plan plan = must(core::plan_attempt(launch, core::ideal_sparks(2), {"demo", "g", 1, "t"}));
  EXPECT_THAT(plan.ranks(1).release().command(),
              AllOf(HasSubstr(R"(=/own env VLLM_TUNED_CONFIG_FOLDER="$SPARKD_DIR/tuned" vllm serve)"),
                    HasSubstr("--headless")));
}

}  // namespace
}  // namespace sparkd::test
