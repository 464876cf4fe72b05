#pragma once

#include "core/engine/engine.h"
#include "core/plan/planner.h"

// Chooses the address that an engine listens on, for `expose: gateway` and on nodes that cannot filter their ranks'
// ports. Pure; any thread.
namespace sparkd::core {

// Returns the address that each rank binds. An empty one is every address.
Strings bind_ranks(const Engine& engine, const v1::Launch& launch, const Command& command, const Hosts& hosts,
                   const PlanContext& context);

// Makes a serving rank's command listen on its own launch's host, where that differs from the shared launch's.
Result<> rebind(const Engine& engine, const v1::Launch& shared, RankBuilder& rank);

// Warns of the ports that stay open on nodes that cannot filter.
void warn_of_open_ports(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan);

}  // namespace sparkd::core
