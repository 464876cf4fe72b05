#include "core/engine/registry.h"
#include "core/recipe/json.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

constexpr const char* kExtraFile = "\"${SPARKD_MODS%/*}/extra-llm-api-config.yml\"";

// Settings that have no flag, and their places in the file of extra options.
constexpr const char* kExtraOptions =
    "print_iter_log=print_iter_log free_gpu_memory_fraction=kv_cache_config.free_gpu_memory_fraction "
    "kv_cache_dtype=kv_cache_config.dtype kv_cache_enable_block_reuse=kv_cache_config.enable_block_reuse "
    "cuda_graph_padding=cuda_graph_config.enable_padding cuda_graph_max_batch_size=cuda_graph_config.max_batch_size "
    "moe_backend=moe_config.backend";

Options trtllm_options() {
  return Options()
      .add(
          kValue,
          "port host backend tokenizer tensor_parallel=--tp_size pipeline_parallel=--pp_size expert_parallel=--ep_size "
          "max_model_len=--max_seq_len max_num_tokens=--max_num_tokens max_batch_size=--max_batch_size "
          "kv_cache_free_gpu_memory_fraction=--kv_cache_free_gpu_memory_fraction")
      .add(kSwitch, "trust_remote_code=--trust_remote_code");
}

class Trtllm final : public Engine {
 public:
  Trtllm()
      : Engine({.id = "trtllm",
                .display_name = "trtllm",
                .runtimes = {"trtllm"},
                .programs = {{"trtllm-serve"}},
                .image = "nvcr.io/nvidia/tensorrt-llm/release:latest",
                .host = "127.0.0.1",
                .multi_node = false,
                .options = trtllm_options(),
                .cache_folders = {".cache/flashinfer", ".triton", kDriverCache},
                .metrics_path = ""}) {}

  Result<> finish(LaunchBuilder& builder) const override {
    if (builder.generated && !builder.read("backend")) builder.write("backend", "pytorch");
    // A command may name the place where sparkrun writes the file.
    const std::optional<Word> own = builder.command.value({"--extra_llm_api_options", "--config"});
    if (own && own->value != "/tmp/extra-llm-api-config.yml") return {};
    Value extra;
    for (const std::string& entry : words_of(kExtraOptions)) {
      const Value* value = builder.settings.use(split(entry, '=').front());
      if (value == nullptr) continue;
      Value* place = &extra;
      for (const std::string& name : split(split(entry, '=').back(), '.')) place = &place->member(name);
      const std::string key = place->key;
      *place = value->is_scalar() ? plain_value(value->text) : *value;
      place->key = key;
    }
    if (extra.is_null()) return {};
    builder.launch.add_prelude(
        fmt::format("printf '%s\\n' {} > {}", shell_quote(json_text(extra)), own ? own->value : kExtraFile));
    if (!own) builder.command.append_shell_text(fmt::format("--extra_llm_api_options {}", kExtraFile));
    return {};
  }
};

}  // namespace

const Engine& trtllm() {
  static const Trtllm engine;
  return engine;
}

}  // namespace sparkd::core
