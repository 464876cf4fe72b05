#include "core/engine/log_rules.h"

#include "core/lifecycle/log_reader.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

const char* const kRecipe = "model: org/m\ncontainer: i\ncommand: vllm serve {model}\n";

v1::Release release_of(const std::string& recipe) {
  return Request(recipe).plan().ranks(0).release();
}

Strings findings_in(const Strings& lines, const std::string& recipe = kRecipe) {
  LogReader reader(release_of(recipe).log_rules());
  for (const std::string& line : lines) reader.read(line);
  Strings found;
  for (const v1::Finding& it : reader.summary().findings())
    found.push_back((it.fallback() ? "! " : "") + it.subject() + ": " + it.value());
  return found;
}

TEST(LogRules, TellWhatVllmChose) {
  EXPECT_THAT(
      findings_in(
          {"(EngineCore pid=9) INFO 01-02 [cuda.py:3] Using FLASHINFER attention backend out of potential backends",
           "INFO [nvfp4.py:1] Using 'MARLIN' NvFp4 MoE backend out of potential backends: ['A', 'B'].",
           "WARNING [marlin.py:1] Your GPU does not have native support for FP4 computation but FP4 is being used.",
           "INFO [kv.py:1] GPU KV cache size: 2,175,276 tokens", "INFO [kv.py:1] GPU KV cache size: 2,175,276 tokens",
           "INFO [moe.py:1] Using configuration from /t/E=256,N=512,device_name=NVIDIA_GB10.json for MoE layer.",
           "Using default MoE config. Performance might be sub-optimal! Config file not found at /a/E=8,N=4,d=x.json",
           "n:1:1 [0] NCCL INFO Using network Socket"}),
      ElementsAre("attention backend: FLASHINFER", "MoE backend: MARLIN",
                  "! kernel: no native FP4 kernel is used, but Marlin", "KV capacity: 2,175,276 tokens",
                  "tuned MoE file: E=256,N=512,device_name=NVIDIA_GB10.json is used",
                  "! tuned MoE file: E=8,N=4,d=x.json is wanted and missing", "! NCCL network: TCP, not RDMA"));
}

TEST(LogRules, APercentBelongsToItsPhase) {
  LogReader reader(release_of(kRecipe).log_rules());
  EXPECT_TRUE(reader.read("Loading safetensors checkpoint shards:  62% Completed | 5/8"));
  EXPECT_EQ(reader.summary().percent(), 62);
  EXPECT_TRUE(reader.read("Loading safetensors checkpoint shards (eager):  75% Completed | 6/8"));
  EXPECT_TRUE(reader.read("Capturing decode CUDA graphs (FULL):  10%|"));
  EXPECT_FALSE(reader.read("something else"));
  EXPECT_TRUE(reader.read("Dynamo bytecode transform time: 3 s"));
  EXPECT_EQ(reader.summary().phase(), "compiling");
  EXPECT_FALSE(reader.summary().has_percent());
}

TEST(LogRules, ALineForEachLayerLeavesRoomForTheTunedFile) {
  Strings lines(60);
  for (size_t layer = 0; layer < lines.size(); ++layer)
    lines[layer] = fmt::format("WARNING [a.py:1] Layer '{}' is not supported by Marlin. Falling back to WNA16.", layer);
  lines.emplace_back("Using default MoE config. Config file not found at /c/E=8,N=4,device_name=G.json");
  EXPECT_THAT(findings_in(lines).back(), HasSubstr("E=8,N=4,device_name=G.json is wanted"));
}

TEST(LogRules, AnyLogGivesASmallSummaryThatCanBeSent) {
  const v1::Release release = release_of(kRecipe);
  for_all([&](const Strings& endings) {
    LogReader reader(release.log_rules());
    for (const std::string& ending : endings) reader.read("INFO [a.py:1] falling back to " + ending);
    RC_ASSERT(reader.summary().findings_size() <= LogReader::kMaxFindings);
    RC_ASSERT(v1::LogSummary().ParseFromString(reader.summary().SerializeAsString()));
  });
}

}  // namespace
}  // namespace sparkd::test
