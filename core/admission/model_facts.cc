#include "core/admission/model_facts.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::json;

// Returns the value of the first key that holds a number from 1 to `largest`.
uint64_t number_at(const Json& config, std::initializer_list<const char*> keys, uint64_t otherwise = 0,
                   uint64_t largest = 100'000) {
  for (const char* key : keys) {
    const auto found = config.find(key);
    if (found != config.end() && found->is_number_unsigned() && *found > 0 && *found <= largest) return *found;
  }
  return otherwise;
}

// Sliding and recurrent layers keep little, however long the context is.
uint64_t full_attention_layers(const Json& config) {
  const auto types = config.find("layer_types");
  if (types != config.end() && types->is_array()) return std::count(types->begin(), types->end(), "full_attention");
  if (config.contains("hybrid_override_pattern")) return 0;
  return number_at(config, {"num_hidden_layers", "n_layer"}) / number_at(config, {"full_attention_interval"}, 1);
}

}  // namespace

bool is_float32(const std::string& config) {
  static const RE2 key(R"re("(torch_)?dtype"\s*:\s*"float32")re");
  return RE2::PartialMatch(config, key);
}

v1::ModelFacts read_model_config(const std::string& text) {
  constexpr int kMaxDepth = 16;
  const Json whole = Json::parse(text, [](int depth, Json::parse_event_t, Json&) { return depth < kMaxDepth; }, false);
  const Json& config = whole.contains("text_config") ? whole["text_config"] : whole;
  v1::ModelFacts facts;
  facts.set_has_e8m0_scales(contains(lower(text), "e8m0"));
  const uint64_t heads = number_at(config, {"num_attention_heads", "n_head"});
  if (heads == 0) return facts;
  const uint64_t latent = number_at(config, {"kv_lora_rank"});
  const uint64_t kv_heads = latent > 0 ? 1 : number_at(config, {"num_key_value_heads"}, heads);
  const uint64_t head_size = number_at(config, {"head_dim"}, number_at(config, {"hidden_size", "n_embd"}) / heads);
  facts.set_heads(static_cast<uint32_t>(heads));
  facts.set_kv_heads(static_cast<uint32_t>(kv_heads));
  facts.set_kv_values_per_token(full_attention_layers(config) * (latent > 0
                                                                     ? latent + number_at(config, {"qk_rope_head_dim"})
                                                                     : 2 * kv_heads * head_size));
  facts.set_context_tokens(number_at(config, {"max_position_embeddings", "n_positions"}, 0, 1'000'000'000));
  return facts;
}

}  // namespace sparkd::core
