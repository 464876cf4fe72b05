#pragma once

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"
#include "core/doctor/selftest.h"

// Runs the steps of `sparkd selftest`. The termination signals must be held. Main thread only.
namespace sparkd::cli {

struct SelftestSetup {
  LoadedBundle loaded;  // Its files must have been uploaded.
  // With the shipped recipe, the model needs GPUs, and its answer is known.
  bool is_shipped_recipe = false;
  std::string obstacle{};  // Why no container may be started, if none may.
};

// Every step is in the result, if only as skipped. The last removes what the others have made.
core::SelftestSteps run_selftest(const Client& client, const SelftestSetup& setup);

}  // namespace sparkd::cli
