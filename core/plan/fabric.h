#pragma once

#include "core/engine/engine.h"
#include "core/fabric/nccl_probe.h"
#include "core/plan/planner.h"

// The parts of a plan that depend on the fabric: the transport, warnings about devices, and the NCCL probe. Pure; any
// thread.
namespace sparkd::core {

Transport transport_for(const Engine& engine, const v1::Launch& launch, const PlanContext& context);
// Adjusts a plan without RDMA. NCCL would fail if the recipe still demanded RDMA, unless the recipe turns it on itself.
void settle_transport(const Engine& engine, const v1::Launch& launch, v1::Plan& plan);

// Warns of devices and GID indices that the recipe names, and that a node lacks.
void check_named_devices(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan);

// Adds the NCCL probe to each rank's prelude if the plan needs it, or makes it the command of an NCCL probe job.
Result<> plan_nccl_probe(const Engine& engine, const v1::Launch& launch, const Hosts& hosts, NcclProbeArgs arguments,
                         v1::Plan& plan);

}  // namespace sparkd::core
