// What shortens vLLM's start.
#include "core/engine/vllm.h"
#include "core/model/startup.h"

namespace sparkd::core {
namespace {

// The server, the engine core and each worker import these, one process after the other. A version may lack any but
// the first. Plugins are loaded before a worker's module.
v1::Preload vllm_preload(const v1::Inventory& node) {
  v1::Preload preload;
  for (const char* name : {"main", "benchmark.main", "collect_env", "launch", "openai", "run_batch", "serve"})
    preload.add_modules(fmt::format("vllm.entrypoints.cli.{}", name));
  for (const char* name : {"v1.engine.async_llm", "v1.engine.core", "v1.executor.multiproc_executor",
                           "v1.core.sched.async_scheduler", "v1.worker.gpu_worker"})
    preload.add_late_modules(fmt::format("vllm.{}", name));
  preload.add_plugin_groups("vllm.general_plugins");
  preload.add_argument_readers("vllm.engine.arg_utils");  // It looks for --help.
  preload.set_children(std::max(2U, node.gpus()));
  if (node.gpus() > 0) return preload;
  preload.add_late_modules("vllm.v1.worker.cpu_worker");
  for (const char* pattern : {"vllm/libs/libtcmalloc*.so*", "torch.libs/libgomp*.so*", "torch/lib/libgomp*.so*"})
    preload.add_libraries(pattern);
  return preload;
}

// Before 0.32, a rank that finds FlashInfer's autotune results skips an exchange in which the other ranks then wait for
// ever. The folder's name stays the same, since it may be part of the compile key.
v1::Workaround forget_autotune_results() {
  v1::Workaround workaround;
  workaround.mutable_versions()->set_before("0.32");
  v1::Variable& folder = *workaround.add_env();
  folder.set_name("VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR");
  folder.set_value("$SPARKD_MODS/.autotune");
  folder.set_expand(true);
  workaround.add_prelude(R"(rm -rf "$SPARKD_MODS/.autotune")");
  return workaround;
}

}  // namespace

void Vllm::add_start_up(RankBuilder& rank) {
  rank.preload = vllm_preload(rank.node);
  // vLLM's CPU backend sets this for its children, and PyTorch reads it as it is imported.
  if (rank.node.gpus() == 0 && wants_fast_start(rank.launch.supervision()))
    rank.env["TORCHINDUCTOR_CPP_DYNAMIC_THREADS"] = "1";
  if (rank.count() > 1 && rank.node.gpus() > 0) rank.workarounds.push_back(forget_autotune_results());
}

// A Spark's GPU copies from a mapped file at a twenty-fifth of its speed. From 0.34, vLLM's own loader avoids that.
std::optional<v1::Loader> Vllm::loader(const Command& command) const {
  const Flag own_choice{"--config", "--safetensors-l[oad-strategy]", "--loa[d-format]",
                        "--model-l[oader-extra-config]"};
  if (command.has(own_choice) || !command.parts_of(own_choice).empty()) return std::nullopt;
  v1::Loader eager;
  eager.set_name("eager");
  eager.set_flags(" --safetensors-load-strategy eager");
  eager.mutable_versions()->set_since("0.10.2");
  eager.mutable_versions()->set_before("0.34");
  eager.set_files_in_memory(3);
  return eager;
}

}  // namespace sparkd::core
