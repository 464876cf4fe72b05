#include "core/admission/demand.h"

#include <re2/re2.h>

namespace sparkd::core {
namespace {

// As in vLLM, 32k is 32,000 and 32K is 32,768. Anything else that is no number, such as `auto`, gives 0.
uint64_t tokens_in(const std::string& text) {
  static const RE2 form(R"((\d{1,9}(?:\.\d{1,9})?)([kKmM]?))");
  double number = 0;
  std::string unit;
  if (!RE2::FullMatch(text, form, &number, &unit)) return 0;
  const double thousand = unit == lower(unit) ? 1000 : 1024;
  return static_cast<uint64_t>(number * (unit.empty() ? 1 : lower(unit) == "k" ? thousand : thousand * thousand));
}

// Whether the shell may expand a word into a flag that changes the context, or the model's limit.
bool may_hide_context_flags(const v1::Launch& launch, const Command& command) {
  static const RE2 telling(R"(hf[-_][oc]|rope|config|json|omni|max[-_]m|context|`|\$\(|\bcat )", RE2::Latin1);
  std::string hidden;
  for (const Word& word : command.words()) hidden += word.literal ? "" : word.value + " ";
  if (hidden.empty()) return false;
  hidden += command.text().substr(0, command.words().front().span.begin);
  for (const v1::Variable& variable : launch.env()) {
    if (contains(command.text(), variable.name())) hidden += " " + variable.value();
  }
  for (const char* plain : {"$(test ", "$([ ", "$(echo "}) hidden = replace_all(hidden, plain, "");
  return RE2::PartialMatch(hidden, telling);
}

// Whether the engine goes by the model's own config.json, as far as the recipe tells.
bool keeps_to_models_context(const Engine& engine, const v1::Launch& launch, const Command& command) {
  const Flag overrides{"--hf-overrides",          "--hf-o[verrides]", "--hf-c[onfig-path]",
                       "--rope-s[caling]",        "--config",         "--config-f[ormat]",
                       "--decrypted-config-file", "--omni",           "--json[-model-override-args]"};
  const auto allows_more = [&](const std::string& name) {
    const auto given = std::ranges::find(launch.env(), name, &v1::Variable::name);
    return contains(command.text(), name) ||
           (given != launch.env().end() && !has(Strings{"", "0", "false"}, lower(given->value())));
  };
  const Strings& variables = engine.traits.longer_context_variables;
  return !variables.empty() && std::ranges::none_of(variables, allows_more) && !command.has(overrides) &&
         command.parts_of(overrides).empty() && !may_hide_context_flags(launch, command);
}

}  // namespace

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
  demand.set_text_only(given("language_model_only"));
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
  demand.set_context_tokens(tokens_in(command.value(flag_of("max_model_len")).value_or(Word()).value));
  demand.set_limits_context(demand.context_tokens() > 0 && keeps_to_models_context(engine, launch, command));
  demand.set_kv_value_bytes(contains(text("kv_cache_dtype"), "fp8") || contains(text("kv_cache_dtype"), "fp4") ? 1 : 2);
  return demand;
}

}  // namespace sparkd::core
