#pragma once

#include <array>

#include "core/engine/engine.h"

namespace sparkd::core {

// By the recipe's `runtime`, or else by the program that its command runs, or else vLLM.
Result<EngineChoice> choose_engine(const EngineHints& hints);

// By the id that a stored launch holds.
Result<const Engine*> find_engine(std::string_view id);

// As plans show it.
std::string engine_name(const v1::Launch& launch);

// Each is in the file of its name.
const Engine& vllm();
const Engine& vllm_ray();
const Engine& sglang();
const Engine& llama_cpp();
const Engine& trtllm();
const Engine& atlas();
const Engine& ollama();
const Engine& generic();

// In the order in which they are recognised.
inline auto all_engines() {
  return std::array{&vllm(), &vllm_ray(), &sglang(), &llama_cpp(), &trtllm(), &atlas(), &ollama(), &generic()};
}

}  // namespace sparkd::core
