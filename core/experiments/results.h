#pragma once

#include <string_view>

#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

namespace sparkd::core {

// Whether the engine sets reasoning apart from the answer.
enum class Reasoning : unsigned char { kUnparsed, kParsed, kUnknown };
Reasoning reasoning_of(const v1::Setup& setup);

// Gives the point its rows, notes and tool version, from the result.json of its job. A result with no figure is an
// error. False if some requests have failed.
Result<bool> read_result(std::string_view json, Reasoning reasoning, v1::Point& point);

const v1::Figure* find_figure(const v1::Row& row, std::string_view name);

}  // namespace sparkd::core
