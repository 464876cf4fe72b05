#pragma once

#include <vector>

#include "cli/verb.h"
#include "sparkd/v1/model.pb.h"

// The parameters that `run` and `plan` share.
namespace sparkd::cli {

std::vector<Parameter> run_parameters();
// Those of them that say what is to run.
std::vector<Parameter> recipe_parameters();

Result<v1::RunOptions> read_options(const Arguments& arguments);

}  // namespace sparkd::cli
