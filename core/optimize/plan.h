#pragma once

#include <span>

#include "core/control/decision.h"
#include "core/optimize/axes.h"
#include "core/optimize/evidence.h"
#include "sparkd/v1/gateway.pb.h"

// Plans an optimization of a deployment, and the launch of each of its trials. Pure; any thread.
namespace sparkd::core {

inline constexpr uint32_t kDefaultBudgetS = 7200;
inline constexpr uint32_t kMaxBudgetS = 7 * 24 * 3600;

// Returns the deployment's group, or why its nodes cannot be borrowed now.
Result<const v1::Group*> check_optimizable(const Cluster& cluster, const std::string& name);

Result<v1::Optimization> plan_optimization(const Cluster& cluster, Sources& sources,
                                           const v1::Optimization::Request& request, const OwnValues& own,
                                           std::span<const v1::RequestEntry> history, const v1::WeightFacts& weights);

// Fails if the deployment cannot be borrowed now, or has been changed since the plan was made.
Result<> check_as_planned(const Cluster& cluster, Sources& sources, const v1::Optimization& optimization);

// The request that `sparkd set` would make of the choices.
Result<v1::DeployRequest> request_with(const Cluster& cluster, const v1::Optimization& optimization,
                                       const Choices& choices);
// The same recipe for a trial: on the deployment's nodes, out of its clients' reach, and never restarted.
Result<v1::Bundle> trial_bundle(const Cluster& cluster, const v1::Optimization& optimization, const Choices& choices);

}  // namespace sparkd::core
