#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/derive/gguf.h"
#include "platform/result.h"

// The sizes of a model that decide its memory and how it can be split, from its configuration. Pure; any thread.
namespace sparkd::core {

// A layer that keeps keys and values for each token.
struct AttentionLayer {
  uint64_t kv_heads = 1;     // The ranks divide these among them. Latent attention has one.
  uint64_t head_values = 0;  // For one head and token: a key and a value.
  uint64_t window = 0;       // The most tokens that it keeps. 0: all.
};

// Each number is 0 where the configuration does not say.
struct ModelShape {
  std::string architecture;
  std::string quantization;  // Such as nvfp4, fp8, block-fp8 or awq. Empty for none.
  bool float32 = false;
  bool has_own_code = false;
  uint64_t context_tokens = 0;
  uint64_t heads = 0;
  uint64_t layers = 0;  // Without those that draft tokens.
  uint64_t experts = 0;
  uint64_t active_experts = 0;  // For each token.
  bool has_latent_attention = false;
  std::vector<AttentionLayer> attention;
  uint64_t state_bytes = 0;         // What the recurrent layers keep for one request, over all ranks.
  std::vector<uint64_t> dividends;  // Counts that the tensor-parallel size must divide.
  uint64_t expert_blocks = 0;       // The blocks of scales across one expert, which no rank may cut.
};

// `quantization` is hf_quant_config.json, or empty.
Result<ModelShape> shape_of_config(const std::string& config, const std::string& quantization = "");
ModelShape shape_of_gguf(const GgufHeader& header);

bool splits_among(const ModelShape& shape, uint32_t tensor_parallel);

// Returns the KV cache and the recurrent state that one request takes on each tensor-parallel rank.
uint64_t request_bytes(const ModelShape& shape, uint64_t tokens, uint32_t tensor_parallel, uint32_t value_bytes);

}  // namespace sparkd::core
