#include "cli/progress/replicas.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

constexpr const char* kRunsWhatWasStored =
    "Runs what was stored, without reading the recipe or the mods again. For that, use `sparkd run`.";

struct StartOptions : DeploymentOptions {
  Flag detach = detach_flag();
};

struct RestartOptions : StartOptions {
  Flag now = now_flag();
};

Result<> start_replicas(decltype(&Api::Start) method, const StartOptions& options, bool now) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  v1::WorkloadRef request = named(options.name);
  request.set_skip_drain(now);
  print_outcomes(TRY(follow(client, options.name, TRY(client.call(method, request)), options.detach)), options.json);
  return {};
}

Result<> start(const StartOptions& options) {
  return start_replicas(&Api::Start, options, false);
}

Result<> restart(const RestartOptions& options) {
  return start_replicas(&Api::Restart, options, options.now);
}

}  // namespace

Verb start_verb() {
  return {"start", "Start a stopped or failed deployment again", start, kRunsWhatWasStored};
}

Verb restart_verb() {
  return {"restart", "Stop a deployment's ranks and start them again", restart, kRunsWhatWasStored};
}

}  // namespace sparkd::cli
