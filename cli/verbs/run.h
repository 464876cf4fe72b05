#pragma once

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"

// What `run`, `set` and `update` do once they have their bundle. Main thread only.
namespace sparkd::cli {

struct RunSteps {
  bool pull = false;
  bool prepare_only = false;
  bool detach = false;
  bool json = false;
  bool build = false;
  bool trust = false;  // For the build's script.
};

Result<> check_run_steps(const RunSteps& steps, bool rolls_back);
// Has the nodes fetch what the image's tag and the model's branch stand for now.
Result<> pull_newest(const Client& client, const LoadedBundle& loaded);
// Uploads the bundle's files, runs it, and reports the outcome.
Result<> run_bundle(const Client& client, LoadedBundle loaded, const RunSteps& steps);

}  // namespace sparkd::cli
