#pragma once

#include "core/plan/resolve.h"
#include "core/reconcile/intent.h"

// Which port a new revision gets. Another port means resolving its recipe again.
namespace sparkd::core {

// What a launch is resolved from.
struct Submission {
  std::string name;
  v1::Bundle bundle;
  std::vector<v1::Blob> tuned;
  bool insists_on_tuned = false;
};

// Nothing where the recipe's port cannot be changed.
std::optional<Resolved> on_port(const Cluster& cluster, Submission submission, uint32_t port);

// Every recipe says port 8000. Unless the user has named a port, a deployment gets a free one, and then keeps it.
// `current` is the launch that it has, if any.
Resolved with_own_port(const Cluster& cluster, const Submission& submission, const v1::Launch* current,
                       Resolved resolved);

// Old and new cannot both have the port. One that only the gateway uses can simply change. Any other is needed back, so
// the new revision first stands in on a spare port, unless another replica carries the requests meanwhile.
void try_spare_port(const Cluster& cluster, const Submission& submission, const AttemptInputs& inputs, Intent& intent,
                    v1::Revision& revision);

inline v1::Attempt& new_attempt(Intent& intent) {
  return *find_group(intent.change->workload, v1::Group::TARGET)->mutable_attempt();
}

}  // namespace sparkd::core
