#include "core/experiments/setup.h"

#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

TEST(ToolLaunch, AnImageWithoutPythonIsNotUsed) {
  const auto image = [](const char* runtime, v1::Point::Tool tool) {
    const v1::Launch served = Request(fmt::format("model: a/b\ncontainer: own\nruntime: {}", runtime)).launch();
    return must(core::tool_launch(served, {}, tool)).sandbox().image();
  };
  EXPECT_EQ(image("vllm", v1::Point::LLAMA_BENCHY), "own");
  EXPECT_EQ(image("llama-cpp", v1::Point::LLAMA_BENCHY), core::kToolImage);
  EXPECT_THAT(image("sglang", v1::Point::VLLM_BENCH), HasSubstr("vllm"));
}

}  // namespace
}  // namespace sparkd::test
