#pragma once

#include <optional>

#include "core/recipe/value.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Merges a recipe with those that it includes. Pure; any thread.
namespace sparkd::core {

inline constexpr int kMaxIncludeDepth = 8;

// Returns the value of the document's `include`, if it has one.
Result<std::optional<Value>> included_by(const v1::Document& document);

// Merges a bundle's documents into one map. Maps merge by key, and null deletes. Lists, and the values in `defaults`
// and `env`, are replaced whole; `overrides` add up.
Result<Value> merge_documents(const v1::Bundle& bundle);

}  // namespace sparkd::core
