#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// Draws the progress of one download or copy. Pure; any thread.
namespace sparkd::cli {

// Returns one line of at most `width` columns, with a bar if the total is known.
std::string progress_bar(const std::string& node, const v1::Transfer& transfer, size_t width);

}  // namespace sparkd::cli
