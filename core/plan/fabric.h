#pragma once

#include "core/engine/engine.h"
#include "core/fabric/nccl_probe.h"
#include "core/plan/planner.h"

// What a plan says about the fabric, beyond each rank's variables.
namespace sparkd::core {

Transport transport_for(const Engine& engine, const v1::Launch& launch, const PlanContext& context);
// For a plan without RDMA. NCCL fails if the recipe still demands it, and a recipe that turns it on may well have it.
void settle_transport(const Engine& engine, const v1::Launch& launch, v1::Plan& plan);

// Warns of devices and GID indices that the recipe names, and that a node lacks.
void check_named_devices(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan);

// Gives the ranks of a plan their lines for the NCCL probe, if it is for them; or their commands, if it is the job.
Result<> plan_nccl_probe(const Engine& engine, const v1::Launch& launch, const Hosts& hosts, NcclProbeArgs call,
                         v1::Plan& plan);

}  // namespace sparkd::core
