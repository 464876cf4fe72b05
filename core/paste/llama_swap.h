#pragma once

#include "core/paste/container.h"
#include "core/recipe/value.h"

// Reads the models and aliases of llama-swap's configuration. Pure; any thread.
namespace sparkd::core {

bool is_llama_swap_file(const Value& root);

// `root` is in Go's dialect. An alias stands for the name of an entry, unless it has a URL.
Result<Listing> read_llama_swap(const Value& root, const Surroundings& around);

}  // namespace sparkd::core
