#include "core/experiments/speed_limit.h"

#include <gmock/gmock.h>

namespace sparkd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

v1::Variant served_on(const std::string& gpu, const std::string& flags) {
  v1::Variant variant;
  variant.mutable_weights()->set_active_bytes(10'000'000'000);
  variant.mutable_setup()->add_nodes()->set_gpu(gpu);
  variant.mutable_setup()->mutable_launch()->set_engine("vllm");
  variant.mutable_setup()->mutable_launch()->set_command("vllm serve m " + flags);
  return variant;
}

double limit_on(const std::string& gpu, const std::string& flags) {
  const std::optional<core::SpeedLimit> limit = core::speed_limit(served_on(gpu, flags));
  return limit ? limit->tokens_per_second() : 0;
}

TEST(SpeedLimit, OnlyTensorParallelRanksReadSideBySide) {
  EXPECT_DOUBLE_EQ(limit_on("NVIDIA GB10", ""), 27.3);
  EXPECT_DOUBLE_EQ(limit_on("NVIDIA GB10", "-tp 2"), 54.6);
  EXPECT_DOUBLE_EQ(limit_on("NVIDIA GB10", "-pp 2"), 27.3);
  EXPECT_DOUBLE_EQ(limit_on("NVIDIA GB10", "--quantization fp8"), 54.6);
  EXPECT_DOUBLE_EQ(limit_on("NVIDIA GB10", "--dtype float32"), 13.65);
  EXPECT_EQ(limit_on("NVIDIA H100", ""), 0);
}

TEST(SpeedLimit, EachCauseThatWasSeenIsNamed) {
  v1::Variant variant = served_on("NVIDIA GB10", "");
  v1::Point point;
  EXPECT_THAT(core::likely_causes(variant, point), ElementsAre());
  variant = served_on("NVIDIA GB10", "--enforce-eager");
  variant.mutable_setup()->set_nccl_on_sockets(true);
  variant.mutable_setup()->add_findings()->set_fallback(true);
  point.mutable_observed()->set_stuck_clock_hertz(611e6);
  point.mutable_observed()->set_peak_waiting_requests(2);
  EXPECT_THAT(core::likely_causes(variant, point),
              ElementsAre(HasSubstr("611 MHz"), HasSubstr("sockets"), HasSubstr("queueing"), HasSubstr("fallen back"),
                          HasSubstr("CUDA graphs")));
}

}  // namespace
}  // namespace sparkd::test
