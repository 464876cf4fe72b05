#include <algorithm>

#include "core/engine/engine.h"

namespace sparkd::core {
namespace {

constexpr const char* kBackend = "--distributed-executor-backend";

bool names_ray(const Command& command) {
  const auto backend = command.value({kBackend});
  return backend && lower(backend->value) == "ray";
}

Failure needs_ray() {
  return bad_input("the recipe asks for Ray, which sparkd cannot run",
                   "add --no-ray to use vLLM's own multi-node mode, which needs no other change");
}

// vLLM with its own multi-node mode: every rank runs the same command, and all but the first are headless.
class Vllm final : public Engine {
 public:
  std::string_view name() const override { return "vllm"; }

  bool is_server(const Statement& statement) const override {
    return runs(statement, {"vllm", "serve"}) || runs(statement, {"-m", "vllm.entrypoints.openai.api_server"}) ||
           runs(statement, {"-m", "vllm.entrypoints.cli.main", "serve"});
  }

  uint32_t default_port() const override { return 8000; }

  Strings keys() const override {
    return split(
        "tensor_parallel pipeline_parallel data_parallel port host gpu_memory_utilization max_model_len "
        "max_num_batched_tokens max_num_seqs served_model_name dtype quantization kv_cache_dtype load_format "
        "tool_call_parser reasoning_parser attention_backend speculative_config chat_template api_key",
        ' ');
  }

  Flag flag_for(const std::string& key) const override {
    if (key == "tensor_parallel") return {"--tensor-parallel-size", "-tp", "--tp"};
    if (key == "pipeline_parallel") return {"--pipeline-parallel-size", "-pp"};
    if (key == "data_parallel") return {"--data-parallel-size", "-dp"};
    if (std::ranges::count(keys(), key) == 0) return {};
    return {"--" + replace_all(key, "_", "-")};
  }

  Result<> adapt(Command& command, const Recipe& recipe, const v1::RunOptions& options,
                 Strings& warnings) const override {
    if (names_ray(command) || recipe.runtime == "vllm-ray" || recipe.runtime == "eugr-vllm") {
      const bool as_its_launcher = recipe.version_one && recipe.runtime.empty();
      if (!options.no_ray() && !as_its_launcher) return needs_ray();
      if (!options.no_ray()) {
        warnings.emplace_back(
            "the command names Ray, but a version 1 recipe runs without it, as under spark-vllm-docker");
      }
      command.remove({kBackend});
    }
    command.remove({"--nnodes", "--node-rank", "--master-addr", "--master-port", "--headless"});
    return {};
  }

  Result<> check(const Command& command) const override {
    if (names_ray(command)) return needs_ray();
    if (const auto replicas = command.value(flag_for("data_parallel")); replicas && replicas->value != "1") {
      return bad_input("sparkd cannot run vLLM with data parallelism", "add -o data_parallel=1");
    }
    return {};
  }

  void join_ranks(Command& command, const Meeting& meeting) const override {
    if (meeting.count == 1) return;
    command.append({"--nnodes", std::to_string(meeting.count), "--node-rank", std::to_string(meeting.rank),
                    "--master-addr", meeting.master_address, "--master-port", std::to_string(meeting.master_port)});
    if (meeting.rank > 0) command.append({"--headless"});
  }

  Environment environment(const v1::Inventory& node) const override {
    Environment env{{"PYTHONUNBUFFERED", "1"}};
    if (node.gpus() > 0) env["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True";
    return env;
  }

  std::string tuned_variable() const override { return "VLLM_TUNED_CONFIG_FOLDER"; }
  std::string api_key_variable() const override { return "VLLM_API_KEY"; }
  Strings cache_folders() const override {
    return {".cache/vllm", ".cache/flashinfer", ".cache/b12x", ".triton", ".tilelang"};
  }
};

}  // namespace

const Engine& vllm_engine() {
  static const Vllm engine;
  return engine;
}

}  // namespace sparkd::core
