#pragma once

#include <string>
#include <vector>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Turns a benchmark request and a recipe's `benchmark` block into orders, each of which is one run of a tool. Pure; any
// thread.
namespace sparkd::core {

// What the user asks to measure. An empty member is left to the profile, then the recipe's `benchmark`, then the tool.
struct BenchRequest {
  std::string tool;
  std::string profile;
  Strings prompt_tokens;
  Strings generated_tokens;
  Strings depths;
  Strings concurrency;
  Strings requests;
  Strings runs;
  bool prefix_caching = false;
  uint32_t timeout_s = 0;
  Strings args;  // The tool's own flags.
};

const char* name_of(v1::Point::Tool tool);

// Returns one order for each depth or size and each concurrency, lowest first. `block` may be null.
Result<std::vector<v1::Point::Order>> plan_orders(const BenchRequest& request, const Value* block, Strings& warnings);

// Formats an order like "llama-benchy --depth 0 --concurrency 2".
std::string describe(const v1::Point::Order& order);

}  // namespace sparkd::core
