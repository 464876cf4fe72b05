#pragma once

#include <array>

#include "core/engine/engine.h"

// Lists the engines and chooses the one for a recipe. To add an engine, give it a file in this folder and add it to
// all_engines(). Pure; any thread.
namespace sparkd::core {

// Chooses by the recipe's `runtime`, or else by the program that its command runs. The default is vLLM.
Result<EngineChoice> choose_engine(const EngineHints& hints);

// Looks up the id that a stored launch holds.
Result<const Engine*> find_engine(std::string_view id);

// Returns the name of the launch's engine, as plans show it.
std::string engine_name(const v1::Launch& launch);

// Each engine is defined in the file of its name.
const Engine& vllm();
const Engine& vllm_ray();
const Engine& sglang();
const Engine& llama_cpp();
const Engine& trtllm();
const Engine& atlas();
const Engine& ollama();
const Engine& generic();

// Returns the engines in the order in which a command is tried against them.
inline auto all_engines() {
  return std::array{&vllm(), &vllm_ray(), &sglang(), &llama_cpp(), &trtllm(), &atlas(), &ollama(), &generic()};
}

}  // namespace sparkd::core
