#pragma once

#include "core/engine/engine.h"
#include "core/plan/planner.h"

// The address that an engine listens on, where sparkd chooses it: for `expose: gateway`, and on a node that cannot
// filter its ranks' ports.
namespace sparkd::core {

// By rank. Empty for every address.
Strings bind_ranks(const Engine& engine, const v1::Launch& launch, const Command& command, const Hosts& hosts,
                   const PlanContext& context);

// Makes a serving rank's command listen on its own launch's host, where that differs from the shared launch's.
Result<> rebind(const Engine& engine, const v1::Launch& shared, RankBuilder& rank);

// For what stays open on nodes that cannot filter.
void warn_of_open_ports(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan);

}  // namespace sparkd::core
