#pragma once

#include "core/control/decision.h"
#include "core/plan/resolve.h"

// What `sparkd run` and `sparkd start` do to one replica. Pure; any thread.
namespace sparkd::core {

// A request's recipe, resolved for the cluster as it is now, and with the port that it would get.
struct Candidate {
  v1::DeployRequest request;
  Resolved resolved;
  Strings drift;     // Image tags and model branches that have moved since the deployment was started.
  v1::Outcome pins;  // The image and the model commit to use, where those are not to be chosen anew.
};

Result<Candidate> candidate_of(const Cluster& cluster, Sources& sources, v1::DeployRequest request, Strings drift = {});

// The image and the model commit that the deployment has, as far as the launch still names the same.
Result<v1::Outcome> present_versions(const Cluster& cluster, Sources& sources, const std::string& name,
                                     const v1::Launch& launch);

// Begins a new revision, unless the candidate is what runs already.
Result<Decision> deploy_replica(const Cluster& cluster, Sources& sources, const Candidate& candidate);

// What deploy_replica would do.
struct Preview {
  bool creates = false;
  bool starts = false;
  Strings changes;
};
Result<Preview> preview_deploy(const Cluster& cluster, Sources& sources, const Candidate& candidate);

// Both run the stored revision. Idle deployments that load on demand make way if it needs their room.
Result<Decision> start_replica(const Cluster& cluster, Sources& sources, const std::string& name);
Result<Decision> restart_replica(const Cluster& cluster, Sources& sources, const std::string& name, bool skip_drain);

// The ranks that the change is stopping will not wait for their requests.
void skip_drains(Change& change);

}  // namespace sparkd::core
