#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// From what the user and the recipe ask for, to the runs of a tool.
namespace sparkd::core {

// What is empty is left to the profile, or else to the recipe's `benchmark`, or else to the tool.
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
  Strings args;  // The tool's own.
};

const char* name_of(v1::Point::Tool tool);

// One for each concurrency, from the lowest, and for each depth or size. `block` may be null.
Result<std::vector<v1::Point::Order>> plan_orders(const BenchRequest& wish, const Value* block, Strings& warnings);

// "llama-benchy --depth 0 --concurrency 2"
std::string describe(const v1::Point::Order& order);

}  // namespace sparkd::core
