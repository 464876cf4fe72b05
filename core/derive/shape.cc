#include "core/derive/shape.h"

#include "core/derive/model_json.h"

namespace sparkd::core {
namespace {

constexpr uint64_t kMostLayers = 1024;
constexpr uint64_t kMostHeads = 1024;
constexpr uint64_t kWidest = 1 << 20;
constexpr uint64_t kWidestHead = 1 << 13;
constexpr uint64_t kLongestContext = 1 << 25;

// Returns the value of the first key that holds a number from 1 to `largest`. The limits keep products from
// overflowing.
uint64_t size_at(const ModelJson& config, std::string_view keys, uint64_t largest, uint64_t otherwise = 0) {
  for (const std::string& key : words_of(keys)) {
    const ModelJson& value = member_of(config, key);
    if (value.is_number() && value >= 1 && value <= largest) return value.get<uint64_t>();
  }
  return otherwise;
}

// A model with vision or audio nests its language model's configuration.
ModelJson language_config(const ModelJson& config) {
  for (const char* key : {"text_config", "llm_config", "language_config", "thinker_config"}) {
    if (const ModelJson& inner = member_of(config, key); inner.is_object()) return language_config(inner);
  }
  return config;
}

std::string quantization_of(const ModelJson& settings) {
  const std::string all = lower(settings.dump(-1, ' ', false, ModelJson::error_handler_t::replace));
  const std::string method = lower(text_at(settings, "quant_method"));
  if (contains(all, "nvfp4")) return "nvfp4";
  if (method.empty() && settings.contains("bits")) return "mlx";
  if (member_of(settings, "weight_block_size").is_array()) return "block-fp8";
  if (method == "compressed-tensors") return contains(all, "float-quantized") ? "fp8" : "compressed-tensors";
  const std::string algorithm = lower(text_at(settings, "quant_algo"));
  return printable(algorithm.empty() ? method : algorithm).substr(0, 40);
}

enum class LayerKind : unsigned char { kFull, kSliding, kRecurrent, kStateless };

LayerKind kind_named(const std::string& name) {
  if (contains(name, "sliding") || contains(name, "chunked")) return LayerKind::kSliding;
  if (contains(name, "linear") || contains(name, "mamba") || name == "M") return LayerKind::kRecurrent;
  return has(Strings{"conv", "mlp", "moe", "-", "E"}, name) ? LayerKind::kStateless : LayerKind::kFull;
}

std::vector<LayerKind> layer_kinds(const ModelJson& config) {
  std::vector<LayerKind> kinds;
  for (const char letter : text_at(config, "hybrid_override_pattern")) kinds.push_back(kind_named({letter}));
  for (const char* key : {"layer_types", "layers_block_type"}) {
    if (!kinds.empty() || !member_of(config, key).is_array()) continue;
    for (const ModelJson& name : config[key]) kinds.push_back(kind_named(name.is_string() ? name : ""));
  }
  if (!kinds.empty()) {
    kinds.resize(std::min<size_t>(kinds.size(), kMostLayers));
    return kinds;
  }
  const uint64_t interval = size_at(config, "full_attention_interval attn_layer_period", kMostLayers, 1);
  const uint64_t pattern = size_at(config, "sliding_window_pattern _sliding_window_pattern", kMostLayers, 1);
  const ModelJson& listed = member_of(member_of(config, "linear_attn_config"), "full_attn_layers");
  const uint64_t layers = size_at(config, "num_hidden_layers n_layer n_layers num_layers", kMostLayers);
  for (uint64_t layer = 1; layer <= layers; ++layer) {
    const bool recurrent = listed.is_array() ? !has(listed, layer) : layer % interval != 0;
    kinds.push_back(recurrent ? LayerKind::kRecurrent : layer % pattern != 0 ? LayerKind::kSliding : LayerKind::kFull);
  }
  return kinds;
}

void add_layers(const ModelJson& config, ModelShape& shape) {
  const uint64_t hidden = size_at(config, "hidden_size n_embd d_model dim", kWidest);
  const uint64_t head_size = size_at(config, "head_dim attention_head_dim kv_channels", kWidestHead,
                                     std::min(kWidestHead, hidden / std::max<uint64_t>(1, shape.heads)));
  const uint64_t kv_heads = size_at(config, "num_key_value_heads n_kv_heads num_kv_heads num_attention_groups",
                                    kMostHeads, member_of(config, "multi_query") == true ? 1 : shape.heads);
  const uint64_t latent = size_at(config, "kv_lora_rank", kWidestHead);
  AttentionLayer usual{std::max<uint64_t>(1, kv_heads),
                       head_size + size_at(config, "v_head_dim", kWidestHead, head_size)};
  if (latent > 0) usual = {1, latent + size_at(config, "qk_rope_head_dim", kWidestHead)};
  AttentionLayer full = usual;
  if (const uint64_t own = size_at(config, "global_head_dim", kWidestHead); own > 0)
    full = {size_at(config, "num_global_key_value_heads", kMostHeads, usual.kv_heads), 2 * own};
  AttentionLayer sliding = usual;
  sliding.window = size_at(config, "sliding_window attention_chunk_size", kLongestContext);

  // Gated DeltaNet and Mamba-2 keep a matrix for each head, often in 32 bits.
  const uint64_t recurrent_heads = size_at(config, "linear_num_value_heads mamba_num_heads mamba_n_heads", kMostHeads);
  const uint64_t state = 4 * recurrent_heads *
                         size_at(config, "linear_value_head_dim mamba_head_dim mamba_d_head", kWidestHead) *
                         size_at(config, "linear_key_head_dim ssm_state_size mamba_d_state", kWidestHead);
  shape.dividends.insert(shape.dividends.end(), {recurrent_heads, size_at(config, "linear_num_key_heads", kMostHeads)});
  for (const LayerKind kind : layer_kinds(config)) {
    if (kind == LayerKind::kRecurrent) shape.state_bytes += state;
    if (kind == LayerKind::kFull || kind == LayerKind::kSliding)
      shape.attention.push_back(kind == LayerKind::kFull ? full : sliding);
  }
}

// vLLM multiplies by the factor, except where the configuration has done so already.
uint64_t context_of(const ModelJson& config) {
  const uint64_t stated =
      size_at(config, "max_position_embeddings n_positions max_seq_len seq_length", kLongestContext);
  const ModelJson& scaling = member_of(config, config.contains("rope_parameters") ? "rope_parameters" : "rope_scaling");
  if (text_at(scaling, "rope_type") != "yarn" && text_at(scaling, "type") != "yarn") return stated;
  return std::clamp(
      size_at(scaling, "original_max_position_embeddings", kLongestContext) * size_at(scaling, "factor", 1024), stated,
      kLongestContext);
}

void add_dividends(const ModelJson& whole, const ModelJson& quantization, ModelShape& shape) {
  constexpr uint64_t kVocabularyPadding = 64;
  const ModelJson config = language_config(whole);
  const ModelJson& blocks = member_of(quantization, "weight_block_size");
  const bool in_blocks = blocks.is_array() && !blocks.empty() && blocks[0].is_number_unsigned() && blocks[0] > 0;
  const uint64_t block = in_blocks ? blocks[0].get<uint64_t>() : size_at(quantization, "group_size", kWidest, 1);
  const auto blocks_in = [&](const char* key) {
    const uint64_t width = size_at(config, key, kWidest);
    return width % block == 0 ? width / block : 0;
  };
  const bool has_dense_layers = shape.experts == 0 || size_at(config, "first_k_dense_replace", kMostLayers) > 0;
  const uint64_t vocabulary = size_at(config, "vocab_size", 16 * kWidest) + kVocabularyPadding - 1;
  shape.dividends.insert(shape.dividends.end(),
                         {shape.heads, has_dense_layers ? blocks_in("intermediate_size") : 0,
                          vocabulary - (vocabulary % kVocabularyPadding),
                          size_at(member_of(whole, "vision_config"), "num_heads num_attention_heads", kMostHeads)});
  if (in_blocks && shape.experts > 0) shape.expert_blocks = blocks_in("moe_intermediate_size intermediate_size");
}

}  // namespace

Result<ModelShape> shape_of_config(const std::string& config_text, const std::string& quantization_text) {
  const ModelJson whole = TRY(parse_model_json(config_text));
  const ModelJson beside = parse_model_json(quantization_text).value_or(ModelJson());
  const ModelJson config = language_config(whole);
  ModelJson quantization = ModelJson::object();
  for (const ModelJson* it : {&member_of(whole, "quantization_config"), &member_of(config, "quantization_config"),
                              &member_of(beside, "quantization"), &member_of(whole, "quantization")}) {
    if (it->is_object() && quantization.empty()) quantization = *it;
  }
  ModelShape shape;
  const ModelJson& names = member_of(whole, "architectures");
  const bool named = names.is_array() && !names.empty() && names[0].is_string();
  shape.architecture = printable(named ? names[0].get<std::string>() : text_at(whole, "model_type")).substr(0, 100);
  shape.quantization = quantization_of(quantization);
  shape.float32 =
      quantization.empty() && (text_at(whole, "torch_dtype") == "float32" || text_at(whole, "dtype") == "float32");
  shape.has_own_code = whole.contains("auto_map");
  shape.context_tokens = context_of(config);
  shape.heads = size_at(config, "num_attention_heads n_head n_heads", kMostHeads);
  shape.experts = size_at(config, "num_experts num_local_experts n_routed_experts moe_num_experts", kWidest);
  shape.active_experts = size_at(
      config, "num_experts_per_tok num_experts_per_token experts_per_token top_k_experts moe_top_k moe_k", kWidest);
  shape.layers = size_at(config, "num_hidden_layers n_layer n_layers num_layers", kMostLayers);
  shape.has_latent_attention = size_at(config, "kv_lora_rank", kWidestHead) > 0;
  add_layers(config, shape);
  add_dividends(whole, quantization, shape);
  return shape;
}

ModelShape shape_of_gguf(const GgufHeader& header) {
  ModelShape shape;
  const auto architecture = header.texts.find("general.architecture");
  if (architecture == header.texts.end()) return shape;
  shape.architecture = printable(architecture->second).substr(0, 100);
  const auto values = [&](const char* key) {
    const auto found = header.numbers.find(architecture->second + "." + key);
    return found != header.numbers.end() ? found->second : std::vector<uint64_t>();
  };
  const auto value = [&](const char* key, uint64_t largest, uint64_t otherwise = 0, uint64_t layer = 0) {
    const std::vector<uint64_t> all = values(key);
    return std::min(largest, all.empty() ? otherwise : all[layer % all.size()]);
  };
  shape.context_tokens = value("context_length", kLongestContext);
  shape.heads = value("attention.head_count", kMostHeads);
  shape.experts = value("expert_count", kWidest);
  shape.active_experts = value("expert_used_count", kWidest);
  shape.layers = value("block_count", kMostLayers) - value("nextn_predict_layers", value("block_count", kMostLayers));
  const uint64_t head_size = value("embedding_length", kWidest) / std::max<uint64_t>(1, shape.heads);
  const uint64_t key_size = value("attention.key_length", kWidestHead, head_size);
  const bool latent = !values("attention.key_length_mla").empty();
  const uint64_t head_values = key_size + (latent ? 0 : value("attention.value_length", kWidestHead, head_size));
  const uint64_t interval = std::max<uint64_t>(1, value("full_attention_interval", kMostLayers));
  // Where the file does not say which layers slide, all count as full.
  const bool lists_sliding = values("attention.sliding_window_pattern").size() > 1;
  for (uint64_t layer = 0, layers = value("block_count", kMostLayers); layer < layers; ++layer) {
    const uint64_t kv_heads = value("attention.head_count_kv", kMostHeads, shape.heads, layer);
    const bool slides = lists_sliding && value("attention.sliding_window_pattern", 1, 0, layer) == 1;
    if (kv_heads > 0 && (layer + 1) % interval == 0) {
      shape.attention.push_back(
          {kv_heads, head_values, slides ? value("attention.sliding_window", kLongestContext) : 0});
    } else {
      shape.state_bytes += 4 * value("ssm.inner_size", kWidest) * value("ssm.state_size", kWidestHead);
    }
  }
  return shape;
}

bool splits_among(const ModelShape& shape, uint32_t tensor_parallel) {
  const auto divides = [&](uint64_t count) { return count % tensor_parallel == 0; };
  const auto shares = [&](const AttentionLayer& it) {
    return divides(it.kv_heads) || tensor_parallel % it.kv_heads == 0;
  };
  return std::ranges::all_of(shape.dividends, divides) && std::ranges::all_of(shape.attention, shares) &&
         (divides(shape.expert_blocks) || divides(shape.experts));
}

uint64_t request_bytes(const ModelShape& shape, uint64_t tokens, uint32_t tensor_parallel, uint32_t value_bytes) {
  constexpr uint64_t kBatchTokens = 8192;  // A sliding layer also holds the tokens that are being computed.
  uint64_t bytes = 2 * shape.state_bytes / tensor_parallel;  // Prefix caching keeps a second copy.
  for (const AttentionLayer& layer : shape.attention) {
    const uint64_t kept = std::min(tokens, layer.window > 0 ? layer.window + kBatchTokens : kLongestContext);
    bytes += kept * std::max<uint64_t>(1, layer.kv_heads / tensor_parallel) * layer.head_values * value_bytes;
  }
  return bytes;
}

}  // namespace sparkd::core
