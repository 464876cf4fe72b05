#include "core/optimize/levers.h"

#include <bit>
#include <cmath>

#include "core/optimize/load.h"
#include "core/report/json.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

using enum Lever::Use;

constexpr const char* kSequences = "1 2 4 8 16 32 64 128 256";
constexpr const char* kBatchTokens = "512 1024 2048 4096 8192 16384 32768";
// Sparks have crashed at 0.85.
constexpr const char* kFractions = "0.4 0.5 0.6 0.7 0.75 0.8";

bool on_gpu(const Deployed& it) {
  return it.node.gpus() > 0;
}

double number_of(const Deployed& it, const std::string& key, double otherwise) {
  return to_number(it.value(key)).value_or(otherwise);
}

std::string value_or(const Deployed& it, const std::string& key, const std::string& otherwise) {
  return it.value(key).empty() ? otherwise : it.value(key);
}

double sequences_needed(const Deployed& it) {
  return std::ceil(static_cast<double>(it.load.concurrency()) / it.replicas);
}

std::string enough_sequences(const Deployed& it) {
  return std::to_string(std::bit_ceil(static_cast<uint32_t>(sequences_needed(it))));
}

double tokens_at_once(const Deployed& it) {
  return sequences_needed(it) * mean_request(it.load).prompt_tokens();
}

// Small steps read prompts slowly, and beyond this size only a trial can tell.
std::string enough_tokens(const Deployed& it) {
  return std::to_string(std::bit_ceil(static_cast<uint32_t>(std::clamp(tokens_at_once(it), 512.0, 2048.0))));
}

bool repeats_prompts(const Deployed& it) {
  const v1::Load::Request mean = mean_request(it.load);
  return mean.shared_tokens() * 10 > mean.prompt_tokens();
}

std::string turned_on(const Deployed& /*it*/) {
  return "true";
}

std::string turned_off(const Deployed& /*it*/) {
  return "false";
}

// The flag's value, or else what the engine's log says that it chose.
std::string chosen(const Deployed& it, const std::string& key, std::string_view subject) {
  const auto found = std::ranges::find(it.findings, subject, &v1::Finding::subject);
  std::string given = it.value(key);
  if (!given.empty() && given != "auto") return given;
  return found != it.findings.end() ? replace_all(lower(found->value()), "vllm_", "") : "auto";
}

std::string attention_backend(const Deployed& it) {
  return chosen(it, "attention_backend", "attention backend");
}

std::string moe_backend(const Deployed& it) {
  return chosen(it, "moe_backend", kMoeBackendSubject);
}

bool has_experts_in(const Deployed& it, std::string_view format) {
  return on_gpu(it) && it.weights.has_experts() && contains(it.weights.quantization(), format);
}

bool has_usual_attention(const Deployed& it) {
  return on_gpu(it) && !it.weights.has_latent_attention() && !contains(lower(attention_backend(it)), "mla");
}

double weights_share(const Deployed& it, uint32_t nodes) {
  return it.weights.bytes() == 0 || it.node.memory_bytes() == 0
             ? 1
             : static_cast<double>(it.weights.bytes()) / nodes / static_cast<double>(it.node.memory_bytes());
}

// The same nodes, as another number of replicas.
Strings divided_anew(const Deployed& it, const std::string& value) {
  constexpr double kMostOfMemory = 0.65;
  const auto each = static_cast<uint32_t>(to_integer(value).value_or(1));
  const uint32_t nodes = it.launch.node_count() * it.replicas;
  if (nodes % each != 0 || (each < it.launch.node_count() && weights_share(it, each) > kMostOfMemory)) return {};
  // One stream only gains from more nodes.
  if (each < it.launch.node_count() && it.load.concurrency() < nodes / each) return {};
  return {"tensor_parallel=" + value, fmt::format("sparkd.replicas={}", nodes / each)};
}

Lever replicas_lever() {
  return {.key = "tensor_parallel",
          .values = "1 2 4 8",
          .usual = "1",
          .applies = [](const Deployed& it) { return number_of(it, "tensor_parallel", 1) == it.launch.node_count(); },
          .settings = divided_anew};
}

Lever sequences_lever(const char* key, const char* usual) {
  return {.key = key,
          .values = kSequences,
          .usual = usual,
          .up = "always queueing",
          .down = "full_cache",
          .enough = sequences_needed,
          .expected = enough_sequences};
}

Lever tokens_lever(const char* key, const char* usual) {
  return {.key = key,
          .values = kBatchTokens,
          .usual = usual,
          .up = "always",
          .down = "full_cache",
          .enough = tokens_at_once,
          .expected = enough_tokens};
}

Lever memory_lever() {
  return {.key = "gpu_memory_utilization", .values = kFractions, .up = "full_cache", .applies = on_gpu};
}

Json speculation_of(const Deployed& it) {
  const Json config = Json::parse(it.value("speculative_config"), nullptr, false);
  return config.is_object() ? config : Json();
}

bool speculates_unseen(const Deployed& it) {
  const std::string given = it.value("speculative_config");
  return (speculation_of(it).is_null() && !given.empty() && given != "None") ||
         !it.command.parts_of(it.engine.flag_for("speculative_config")).empty() || it.command.has({"--spec-method"});
}

std::string draft_tokens(const Deployed& it) {
  return speculation_of(it).is_null() ? "0" : speculation_of(it).value("num_speculative_tokens", Json()).dump();
}

// A recipe's own method stays. Otherwise the model's own layers draft, or else the prompt's text does.
Strings with_draft_tokens(const Deployed& it, const std::string& value) {
  if (value == "0") return {"speculative_config=None"};
  Json config = speculation_of(it);
  // A match in the prompt is rare, and long when it comes.
  if (config.is_null() && !it.weights.has_mtp() && value != "4" && value != "7") return {};
  if (config.is_null())
    config = it.weights.has_mtp() ? Json{{"method", "mtp"}} : Json{{"method", "ngram"}, {"prompt_lookup_max", 4}};
  config["num_speculative_tokens"] = to_integer(value).value_or(1);
  return {"speculative_config=" + dump(config, -1)};
}

// vLLM's own limits are higher on a GPU with this much memory.
bool is_large(const Deployed& it) {
  return on_gpu(it) && it.node.memory_bytes() >= 70 * kGiB;
}

std::vector<Lever> vllm_levers() {
  Lever tokens = tokens_lever("max_num_batched_tokens", "");
  tokens.present = [](const Deployed& it) {
    return value_or(it, "max_num_batched_tokens", is_large(it) ? "8192" : "2048");
  };
  Lever sequences = sequences_lever("max_num_seqs", "");
  sequences.present = [](const Deployed& it) { return value_or(it, "max_num_seqs", is_large(it) ? "1024" : "256"); };
  return {
      sequences,
      {.key = "enable_prefix_caching",
       .values = "true",
       .usual = "true",
       .applies = repeats_prompts,
       .expected = turned_on},
      {.key = "enforce_eager", .values = "false", .usual = "false", .applies = on_gpu, .expected = turned_off},
      {.key = "speculative_config",
       .values = "0 1 2 3 4 5 7 10 15",
       .up = "always good_drafts",
       .down = "always poor_drafts",
       .applies = [](const Deployed& it) { return on_gpu(it) && !speculates_unseen(it); },
       .expected = [](const Deployed& it) -> std::string {
         return draft_tokens(it) != "0" || !it.weights.has_mtp() ? "" : it.load.concurrency() > 4 ? "2" : "3";
       },
       .present = draft_tokens,
       .settings = with_draft_tokens},
      tokens,
      memory_lever(),
      replicas_lever(),
      {.key = "async_scheduling", .values = "true", .usual = "true"},
      {.key = "moe_backend",
       .values = "marlin flashinfer_cutlass cutlass",
       .applies = [](const Deployed& it) { return has_experts_in(it, "nvfp4"); },
       .present = moe_backend},
      {.key = "moe_backend",
       .values = "triton marlin",
       .applies = [](const Deployed& it) { return has_experts_in(it, "fp8"); },
       .present = moe_backend},
      {.key = "attention_backend",
       .values = "FLASHINFER TRITON_ATTN",
       .applies = has_usual_attention,
       .present = attention_backend},
      {.key = "kv_cache_dtype", .values = "fp8", .usual = "auto", .lossy = true, .applies = on_gpu},
  };
}

std::vector<Lever> vllm_start_levers() {
  return {
      {.key = "load_format",
       .values = "instanttensor fastsafetensors auto",
       .usual = "auto",
       .use = kStart,
       .applies =
           [](const Deployed& it) {
             return on_gpu(it) && has(Strings{"", "auto", "safetensors", "instanttensor", "fastsafetensors"},
                                      it.value("load_format"));
           },
       // fastsafetensors can exhaust the memory of a node that the weights nearly fill.
       .settings =
           [](const Deployed& it, const std::string& value) {
             return value == "fastsafetensors" && weights_share(it, it.launch.node_count()) > 0.7
                        ? Strings()
                        : Strings{"load_format=" + value};
           }},
      {.key = "safetensors_load_strategy",
       .values = "eager prefetch lazy",
       .use = kStart,
       .applies = [](const Deployed& it) { return has(Strings{"", "auto", "safetensors"}, it.value("load_format")); },
       .present =
           [](const Deployed& it) {
             return value_or(it, "safetensors_load_strategy", it.loader.empty() ? "lazy" : it.loader);
           },
       // The eager loader holds three files at once.
       .settings =
           [](const Deployed& it, const std::string& value) {
             const double files = 3.0 * static_cast<double>(it.weights.largest_file_bytes()) /
                                  static_cast<double>(std::max<uint64_t>(it.node.memory_bytes(), 1));
             return value == "eager" && weights_share(it, it.launch.node_count()) + files > 0.85
                        ? Strings()
                        : Strings{"safetensors_load_strategy=" + value};
           }},
  };
}

std::vector<Lever> sglang_levers() {
  return {
      sequences_lever("max_num_seqs", "256"),
      {.key = "disable_radix_cache",
       .values = "false",
       .usual = "false",
       .applies = repeats_prompts,
       .expected = turned_off},
      {.key = "disable_cuda_graph", .values = "false", .usual = "false", .applies = on_gpu, .expected = turned_off},
      {.key = "speculative_num_steps",
       .values = "1 2 3 4 5 7",
       .up = "always good_drafts",
       .down = "always poor_drafts",
       .applies = [](const Deployed& it) { return it.value("speculative_eagle_topk") == "1"; },
       .settings =
           [](const Deployed& /*it*/, const std::string& value) {
             return Strings{"speculative_num_steps=" + value,
                            fmt::format("speculative_num_draft_tokens={}", to_integer(value).value_or(1) + 1)};
           }},
      tokens_lever("chunked_prefill", "8192"),
      memory_lever(),
      replicas_lever(),
      {.key = "attention_backend",
       .values = "flashinfer triton",
       .applies = has_usual_attention,
       .present = attention_backend},
      {.key = "kv_cache_dtype", .values = "fp8_e4m3", .usual = "auto", .lossy = true, .applies = on_gpu},

      // Older builds crash with it across nodes.
      {.key = "load_format",
       .values = "fastsafetensors",
       .usual = "auto",
       .use = kStart,
       .applies =
           [](const Deployed& it) { return on_gpu(it) && it.launch.node_count() == 1 && weights_share(it, 1) <= 0.7; }},
  };
}

// The slots divide the context among them, so that grows with their number.
Strings with_slots(const Deployed& it, const std::string& value) {
  const double context = number_of(it, "ctx_size", 0) / number_of(it, "parallel", 1) * to_number(value).value_or(1);
  return {"parallel=" + value, fmt::format("ctx_size={:.0f}", context)};
}

std::vector<Lever> llama_cpp_levers() {
  Lever slots = sequences_lever("parallel", "");
  slots.values = "1 2 4 8 16";
  slots.down = "";
  slots.applies = [](const Deployed& it) {
    return number_of(it, "parallel", 0) > 0 && number_of(it, "ctx_size", 0) > 0;
  };
  slots.settings = with_slots;
  return {
      slots,
      {.key = "flash_attn",
       .values = "on",
       .applies = [](const Deployed& it) { return it.value("flash_attn") == "off"; },
       .expected = [](const Deployed& /*it*/) { return std::string("on"); }},
      {.key = "n_gpu_layers",
       .values = "999",
       .applies =
           [](const Deployed& it) {
             const double layers = number_of(it, "n_gpu_layers", -1);
             return on_gpu(it) && layers >= 0 && layers < 99;
           }},
      {.key = "ubatch_size", .values = "512 1024 2048", .usual = "512", .up = "always", .enough = tokens_at_once},
      {.key = "cache_type_k",
       .values = "q8_0",
       .usual = "f16",
       .lossy = true,
       .settings = [](const Deployed& /*it*/,
                      const std::string& value) { return Strings{"cache_type_k=" + value, "cache_type_v=" + value}; }},

      {.key = "mmap",
       .values = "false true",
       .use = kStart,
       // Tables that stay on disk need the mapping.
       .applies = [](const Deployed& it) { return it.value("lazy_mode").empty() && it.value("load_mode").empty(); },
       .present = [](const Deployed& it) -> std::string {
         const auto given = std::ranges::find(it.launch.env(), "LLAMA_ARG_MMAP", &v1::Variable::name);
         const bool reads = it.command.has({"--no-mmap"}) || (given != it.launch.env().end() && given->value() == "0");
         return reads ? "false" : "true";
       }},
  };
}

std::vector<Lever> trtllm_levers() {
  return {sequences_lever("max_batch_size", "2048"), tokens_lever("max_num_tokens", "8192")};
}

}  // namespace

std::string Deployed::value(const std::string& key) const {
  const Option* option = engine.traits.options.find(key);
  if (option == nullptr) return "";
  if (option->kind != Option::Kind::kSwitch && option->kind != Option::Kind::kNegatable)
    return command.value(option->flag).value_or(Word()).value;
  return command.has({"--no-" + option->flag.front().substr(2)}) ? "false" : command.has(option->flag) ? "true" : "";
}

std::vector<Lever> levers_of(const Engine& engine) {
  const std::string& id = engine.traits.id;
  if (id.starts_with("vllm")) {
    std::vector<Lever> levers = vllm_levers();
    std::ranges::move(vllm_start_levers(), std::back_inserter(levers));
    return levers;
  }
  if (id == "sglang") return sglang_levers();
  if (id == "llama-cpp") return llama_cpp_levers();
  return id == "trtllm" ? trtllm_levers() : std::vector<Lever>();
}

}  // namespace sparkd::core
