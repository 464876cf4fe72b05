#pragma once

#include "core/plan/resolve.h"
#include "core/reconcile/intent.h"

// Which port a new revision gets. Another port means resolving its recipe again. Pure; any thread.
namespace sparkd::core {

// The request's recipe with its options applied. `node` is the machine that the recipe's overrides are matched against.
Result<Resolved> resolve_request(const v1::Inventory& node, const v1::DeployRequest& request);

// The request resolved with that port. Nothing where the recipe's port cannot be changed.
std::optional<Resolved> on_port(const Cluster& cluster, v1::DeployRequest request, uint32_t port);

// Most recipes say port 8000. Unless the user has named a port, a deployment gets a free one, and then keeps it.
// `current` is the launch that it has, if any.
Resolved with_own_port(const Cluster& cluster, const v1::DeployRequest& request, const v1::Launch* current,
                       Resolved resolved);

// An update that overlaps with the old revision on a spare port, if that is possible and needed. A port that only the
// gateway uses simply changes, and `launch` is then given the new one. Any other port is needed back, so the new
// revision only stands in on the spare one. No stand-in is used if another replica serves.
std::optional<Intent> on_spare_port(const Cluster& cluster, const v1::DeployRequest& request,
                                    const AttemptInputs& inputs, const v1::Outcome& pins, v1::Launch& launch);

}  // namespace sparkd::core
