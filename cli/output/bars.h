#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

namespace sparkd::cli {

// One line of at most `width` columns, with a bar where the total is known.
std::string bar_line(const std::string& node, const v1::Transfer& transfer, size_t width);

}  // namespace sparkd::cli
