#include "core/engine/engine.h"

#include <algorithm>

namespace sparkd::core {

Result<const Engine*> choose_engine(const Recipe& recipe, const Script& script) {
  const auto refuse = [](const std::string& what) {
    return bad_input(fmt::format("sparkd cannot run {}", what), "use a recipe for vLLM");
  };
  const Strings vllm_runtimes{"", "vllm", "vllm-distributed", "vllm-ray", "eugr-vllm"};
  if (std::ranges::count(vllm_runtimes, recipe.runtime) == 0)
    return refuse(fmt::format("the runtime `{}`", recipe.runtime));
  for (const char* program : {"sglang", "sglang.launch_server", "llama-server", "trtllm-serve"}) {
    if (std::ranges::any_of(script.statements, [&](const Statement& it) { return runs(it, {program}); }))
      return refuse(program);
  }
  return &vllm_engine();
}

Result<const Engine*> find_engine(std::string_view name) {
  if (name == vllm_engine().name()) return &vllm_engine();
  return fail(fmt::format("this version of sparkd has no engine `{}`", name), "upgrade the controller");
}

}  // namespace sparkd::core
