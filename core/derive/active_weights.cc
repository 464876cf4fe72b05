#include "core/derive/active_weights.h"

#include <bit>
#include <cstring>

#include "core/derive/model_json.h"
#include "core/derive/shape.h"

namespace sparkd::core {
namespace {

constexpr uint64_t kMaxTableBytes = uint64_t{32} << 20U;

using Tensors = std::vector<std::pair<std::string, double>>;  // Names and bytes.

// A safetensors file begins with the length of a JSON object, which has each tensor's offsets. Engines load a model of
// 32 bits at 16.
Tensors tensors_in_safetensors(const WeightFile& file, bool narrows) {
  static_assert(std::endian::native == std::endian::little);
  uint64_t length = 0;
  const std::string start = file.read_start(sizeof length);
  std::memcpy(&length, start.data(), std::min(start.size(), sizeof length));
  if (length > kMaxTableBytes || sizeof length + length > file.bytes) return {};
  const std::string header = file.read_start(sizeof length + length);
  const ModelJson table = ModelJson::parse(header.substr(std::min(header.size(), sizeof length)), nullptr, false);
  Tensors tensors;
  for (const auto& [name, entry] : table.items()) {
    const ModelJson& offsets = member_of(entry, "data_offsets");
    if (offsets.is_array() && offsets.size() == 2 && offsets[0].is_number_unsigned() &&
        offsets[1].is_number_unsigned() && offsets[0] <= offsets[1] && offsets[1] <= file.bytes)
      tensors.emplace_back(name, (offsets[1].get<double>() - offsets[0].get<double>()) /
                                     (narrows && text_at(entry, "dtype") == "F32" ? 2 : 1));
  }
  return tensors;
}

// GGUF gives only where each tensor begins.
Tensors tensors_in_gguf(const GgufHeader& header, uint64_t file_bytes) {
  Tensors tensors;
  const uint64_t data_bytes = file_bytes - std::min(file_bytes, header.bytes);
  for (auto it = header.tensors.begin(); it != header.tensors.end() && it->first < data_bytes; ++it) {
    const auto next = std::next(it);
    tensors.emplace_back(it->second,
                         std::min(next != header.tensors.end() ? next->first : data_bytes, data_bytes) - it->first);
  }
  return tensors;
}

void add_active_bytes(const Tensors& tensors, const ModelShape& shape, v1::WeightFacts& facts) {
  static const RE2 layer(R"((?:layers|blk)\.(\d{1,6})\.)");
  static const RE2 draft("mtp|nextn");
  static const RE2 unused(R"(vision|visual|audio|projector|\.attn\.(masked_)?bias$)");
  static const RE2 table("emb|wte|wpe");  // Only one row of a table is read.
  static const RE2 vocabulary(R"((embed_tokens|wte|^token_embd|embeddings)\.weight$)");
  static const RE2 head(R"(lm_head|embed_out|^(output|head)\.weight)");
  static const RE2 routed(R"(\.experts\.|_exps\.|_moe\.(in|out)put_linear)");
  double always = 0;
  double experts = 0;
  double tied_head = 0;
  bool has_head = false;
  for (const auto& [name, bytes] : tensors) {
    uint64_t number = 0;
    if (RE2::PartialMatch(name, unused)) continue;
    if (RE2::PartialMatch(name, draft) ||
        (RE2::PartialMatch(name, layer, &number) && shape.layers > 0 && number >= shape.layers)) {
      facts.set_has_mtp(true);
    } else if (RE2::PartialMatch(name, head)) {
      has_head = true;
      always += bytes;
    } else if (RE2::PartialMatch(name, table)) {
      if (RE2::PartialMatch(name, vocabulary)) tied_head = std::max(tied_head, bytes);
    } else {
      (RE2::PartialMatch(name, routed) ? experts : always) += bytes;
    }
  }
  if ((shape.experts > 1 || experts > 0) &&
      (experts == 0 || shape.active_experts == 0 || shape.active_experts > shape.experts))
    return;
  const double share =
      static_cast<double>(shape.active_experts) / static_cast<double>(std::max<uint64_t>(shape.experts, 1));
  facts.set_active_bytes(static_cast<uint64_t>(always + (has_head ? 0 : tied_head) + experts * share));
}

}  // namespace

v1::WeightFacts describe_weight_files(const std::vector<WeightFile>& files, const std::string& config,
                                      const std::string& quantization) {
  ModelShape shape = shape_of_config(config, quantization).value_or(ModelShape());
  v1::WeightFacts facts;
  Tensors tensors;
  for (const WeightFile& file : files) {
    Tensors own;
    if (file.name.ends_with(".gguf")) {
      const GgufHeader header = read_gguf_header(file.read_start(kMaxTableBytes)).value_or(GgufHeader());
      if (header.texts.contains("general.architecture")) shape = shape_of_gguf(header);
      shape.quantization = "gguf";
      own = tensors_in_gguf(header, file.bytes);
    } else if (file.name.ends_with(".safetensors")) {
      own = tensors_in_safetensors(file, shape.quantization.empty());
    }
    // A file with no list counts whole.
    if (own.empty()) own.emplace_back("", file.bytes / (shape.float32 ? 2 : 1));
    tensors.insert(tensors.end(), own.begin(), own.end());
    facts.set_bytes(facts.bytes() + file.bytes);
    facts.set_largest_file_bytes(std::max(facts.largest_file_bytes(), file.bytes));
  }
  add_active_bytes(tensors, shape, facts);
  if (shape.float32) facts.set_bytes(facts.bytes() / 2);
  facts.set_quantization(shape.quantization);
  facts.set_has_experts(shape.experts > 1);
  facts.set_has_latent_attention(shape.has_latent_attention);
  return facts;
}

}  // namespace sparkd::core
