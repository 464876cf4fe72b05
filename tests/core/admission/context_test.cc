#include "core/admission/fit.h"
#include "core/admission/model_facts.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

TEST(Context, TheLongestIsTheMostThatAnyEngineAllows) {
  const auto with_rope = [](const char* rope) {
    return fmt::format(R"({{"max_position_embeddings": 1000, "rope_scaling": {{{}}}}})", rope);
  };
  for (const auto& [config, longest] : std::vector<std::pair<std::string, uint64_t>>{
           {R"({"n_positions": 1024, "rope_scaling": null})", 1024},
           {R"({"max_position_embeddings": 8192, "model_max_length": 131072})", 131072},
           {R"({"text_config": {"max_position_embeddings": 500}, "vision_config": {"seq_len": 9000}})", 500},
           {R"({"thinker_config": {"text_config": {"max_position_embeddings": 500}}})", 500},
           {R"({"seq_len": 10, "rope_parameters": {"full": {"factor": 8}, "sliding": {"rope_theta": 1}}})", 80},
           {with_rope(R"("type": "linear", "factor": 2.5)"), 2500},
           {with_rope(R"("type": "yarn", "factor": 4, "original_max_position_embeddings": 1000)"), 4000},
           {with_rope(R"("rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 250)"), 1000},
           {with_rope(R"("rope_type": "yarn", "factor": 4)"), 4000},
           {with_rope(R"("rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 200)"), 1000},
           {with_rope(R"("type": 1, "factor": null)"), 1000},
           {with_rope(R"("factor": 1e300)"), 0},
           {R"({"max_position_embeddings": 77, "text_config": {}})", 0},
           {R"({"model_max_length": 1000000000000000019884624838656, "seq_len": 5})", 0},
           {"[1]", 0},
           {"{", 0}})
    EXPECT_EQ(core::read_model_config(config).longest_context(), longest) << config;
}

// Returns what admission says of a model of 32,000 tokens, once the rank has looked for the variable.
std::string verdict_on(const std::string& command, const std::string& recipe = "", bool image_allows = false) {
  core::Cluster cluster = cluster_of(1);
  v1::Group group;
  group.add_nodes("spark-1");
  const v1::Plan plan = Request(fmt::format("command: {}\n{}", command, recipe)).plan();
  v1::RankReport& report = *cluster.nodes.at("spark-1").report.add_ranks();
  report.set_phase(v1::RankReport::PREPARED);
  for (const std::string& need : plan.ranks(0).spec().question().needs()) {
    if (need.starts_with("variable") && !image_allows) report.mutable_engine_answer()->add_unmet(need);
  }
  v1::ModelFacts model;
  model.set_longest_context(32000);
  const core::Fit fit = core::check_model(cluster, "demo", group, plan, model);
  return fit.refusal ? "refused" : fit.warnings.empty() ? "" : "warned";
}

TEST(Context, ALongerOneIsRefusedOnlyIfNothingMayAllowIt) {
  const std::string vllm = "vllm serve m --max-model-len ";
  for (const char* length : {"32001", "32K", "32.5k", "1m"}) EXPECT_EQ(verdict_on(vllm + length), "refused") << length;
  EXPECT_EQ(verdict_on("sglang serve --model-path m --context-length 40000"), "refused");
  EXPECT_EQ(verdict_on(vllm + "40000", "env: {VLLM_ALLOW_LONG_MAX_MODEL_LEN: 0}"), "refused");
  for (const char* rest : {"32000", "32k", "auto", "-1", "40000 --hf-overrides x", "40000 --hf_overrides.a.b 4",
                           "40000 --rope-scaling x", "40000 --config c.yaml", "40000 $(cat flags)"})
    EXPECT_EQ(verdict_on(vllm + rest), "") << rest;
  EXPECT_EQ(verdict_on(vllm + "40000", "env: {VLLM_ALLOW_LONG_MAX_MODEL_LEN: 1}"), "");
  EXPECT_EQ(verdict_on("VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 " + vllm + "40000"), "");
  EXPECT_EQ(verdict_on("sglang serve --model-path m --context-length 40000 --json-model-override-args x"), "");
  EXPECT_EQ(verdict_on(vllm + "40000 $MORE", "env: {MORE: --max-model-len 9}"), "");
  EXPECT_EQ(verdict_on(vllm + "40000 $MORE $(test -f a && echo --a)", "env: {MORE: --b}"), "refused");
  EXPECT_EQ(verdict_on("llama-server -hf a/b -c 40000"), "");
  EXPECT_EQ(verdict_on(vllm + "40000", "", true), "warned");
  EXPECT_EQ(verdict_on(vllm + "40000", "pre_exec: patch-it"), "warned");
  EXPECT_EQ(verdict_on("source /env; " + vllm + "40000"), "warned");
}

}  // namespace
}  // namespace sparkd::test
