#pragma once

#include <string_view>

#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Parses the results of the benchmark tools. Pure; any thread.
namespace sparkd::core {

// Says whether the engine sets reasoning apart from the answer.
enum class Reasoning : unsigned char { kUnparsed, kParsed, kUnknown };
Reasoning reasoning_of(const v1::Setup& setup);

// Gives the point its rows, notes and tool version, from its job's result.json. A result with no figure is an error.
// Returns false if some requests have failed.
Result<bool> read_result(std::string_view json, Reasoning reasoning, v1::Point& point);

const v1::Figure* find_figure(const v1::Row& row, std::string_view name);

}  // namespace sparkd::core
