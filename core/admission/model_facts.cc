#include "core/admission/model_facts.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxContext = 1'000'000'000;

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

// Returns the length that the scaling of positions gives, by the most generous of the rules that vLLM and SGLang have
// had. A model with several kinds of layer has settings for each.
double scaled_length(const Json& rope, double length) {
  if (!rope.is_object()) return length;
  double longest = length;
  for (const Json& inner : rope) longest = std::max(longest, scaled_length(inner, length));
  if (!rope.contains("factor") || !rope["factor"].is_number()) return longest;
  const Json type = rope.value("rope_type", rope.value("type", Json()));
  const auto original = static_cast<double>(number_at(rope, {"original_max_position_embeddings"}, 0, kMaxContext));
  if (original > 0 && (type == "llama3" || type == "su" || type == "longrope")) return longest;
  return std::max(longest, rope["factor"].get<double>() * (original > 0 && type == "yarn" ? original : length));
}

// Returns 0 if a part of the configuration leaves its length to a default in the model's code.
double longest_context_of(const Json& config) {
  double length = 0;
  for (const char* key : {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "model_max_length",
                          "max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"}) {
    if (config.contains(key) && config[key].is_number()) length = std::max(length, config[key].get<double>());
  }
  for (const char* key : {"text_config", "llm_config", "language_config", "thinker_config"}) {
    if (!config.contains(key) || !config[key].is_object()) continue;
    const double inner = longest_context_of(config[key]);
    if (inner == 0) return 0;
    length = std::max(length, inner);
  }
  if (length == 0) return 0;
  return std::max(scaled_length(config.value("rope_scaling", Json()), length),
                  scaled_length(config.value("rope_parameters", Json()), length));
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
  facts.set_has_vision(whole.contains("vision_config"));
  if (const double longest = longest_context_of(whole); longest <= kMaxContext)
    facts.set_longest_context(static_cast<uint64_t>(longest));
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
  facts.set_context_tokens(number_at(config, {"max_position_embeddings", "n_positions"}, 0, kMaxContext));
  return facts;
}

}  // namespace sparkd::core
