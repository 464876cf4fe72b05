#include "core/admission/demand.h"

namespace sparkd::core {

v1::Demand demand_of(const Engine& engine, const v1::Launch& launch, const Command& command) {
  const auto flag_of = [&](const char* key) {
    const Option* option = engine.traits.options.find(key);
    return option != nullptr ? option->flag : Flag();
  };
  const auto given = [&](const char* key) { return command.has(flag_of(key)); };
  const auto text = [&](const char* key) { return lower(command.value(flag_of(key)).value_or(Word()).value); };
  const auto count = [&](const char* key, int64_t highest) {
    return static_cast<uint32_t>(std::clamp<int64_t>(to_integer(text(key)).value_or(0), 0, highest));
  };
  v1::Demand demand;
  demand.set_shards(launch.node_count());
  demand.set_altered(!launch.mods().empty() || !launch.before().empty() || given("hf_overrides") ||
                     given("hf_config_path") || given("json_model_override_args"));
  demand.set_leaves_on_disk(contains(command.text(), "disk_offload") ||
                            (given("lazy_mode") && text("lazy_mode") != "off") ||
                            std::ranges::count(launch.env(), "LLAMA_ARG_LAZY_MODE", &v1::Variable::name) > 0);
  if (!engine.traits.shards_heads || !command.recognised()) return demand;

  if (const double fraction = to_number(text("gpu_memory_utilization")).value_or(0); fraction > 0 && fraction <= 1)
    demand.set_fraction(fraction);
  demand.set_checks_free(engine.traits.checks_free_memory && !given("gpu_memory_utilization_gb") &&
                         (demand.fraction() > 0 || !given("gpu_memory_utilization")));
  // With DP attention, each rank has whole layers of attention.
  const bool dp_attention = given("enable_dp_attention") || count("attn_dp_size", kMaxRanks) > 1;
  if (!dp_attention) demand.set_tensor_parallel(count("tensor_parallel", kMaxRanks));
  if (!given("enable_expert_parallel") && !given("enable_dp_attention"))
    demand.set_shards(std::max(1U, launch.node_count() / std::max(1U, count("data_parallel", kMaxRanks))));
  demand.set_holds_weights(!given("quantization") && !given("cpu_offload_gb") && !given("dtype") &&
                           !given("engram_config") && text("load_format") != "dummy");
  demand.set_context_tokens(count("max_model_len", 1'000'000'000));
  demand.set_kv_value_bytes(contains(text("kv_cache_dtype"), "fp8") || contains(text("kv_cache_dtype"), "fp4") ? 1 : 2);
  return demand;
}

}  // namespace sparkd::core
