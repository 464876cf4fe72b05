#pragma once

#include "core/control/decision.h"

// Lends a deployment's nodes to an optimization, and hands them back. A stop or a removal ends a loan too. Pure; any
// thread.
namespace sparkd::core {

// Stops every replica, and notes which of them ran.
Result<Decision> lend_deployment(const Cluster& cluster, const std::string& name, const std::string& experiment);
// The replicas whose nodes the experiment has.
Strings lent_to(const Cluster& cluster, const std::string& experiment);

// Ends one replica's loan, and starts it if it ran before.
Result<Decision> end_loan(const Cluster& cluster, Sources& sources, const std::string& replica);
// The same for a replica that cannot start now. It is restarted as after a failure, once its nodes, their links and
// their memory are back.
Decision end_loan_later(const Cluster& cluster, const std::string& replica, const Error& obstacle, v1::Ending ending);
// Ends the loans of all replicas, and runs the request in their place.
Result<Decision> end_loan_with(const Cluster& cluster, Sources& sources, const v1::DeployRequest& request);

}  // namespace sparkd::core
