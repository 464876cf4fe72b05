#pragma once

#include "core/report/json.h"
#include "sparkd/v1/experiments.pb.h"

// An optimization as JSON. Programs rely on these fields: add to them, and never rename one. Pure; any thread.
namespace sparkd::cli {

core::Json optimization_json(const v1::Experiment& experiment);

}  // namespace sparkd::cli
