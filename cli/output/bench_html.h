#pragma once

#include <string>
#include <vector>

#include "core/experiments/compare.h"

// Benchmark results as HTML. Pure; any thread.
namespace sparkd::cli {

// Returns one page with plots, which has no script and loads nothing.
std::string report_html(const std::vector<core::ComparedVariant>& variants);

}  // namespace sparkd::cli
