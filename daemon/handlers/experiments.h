#pragma once

#include "core/plan/resolve.h"
#include "daemon/control/control_handle.h"
#include "daemon/control/experiment_registry.h"
#include "platform/blob_store.h"

// The handlers of `bench` and `tune`; daemon/experiments runs what they store. Functions that take a ControlHandle
// block, and those that take the registry itself run on the loop.
namespace sparkd::daemon {

// Refuses what cannot work before anything is launched. A tuning that is asked for again is resumed.
Result<v1::ExperimentStatus> submit_experiment(const ControlHandle& control, const platform::BlobStore& blobs,
                                               OnLoop<ExperimentRegistry> registry, const v1::Experiment& request);
Result<v1::Experiment> preview_optimization(const ControlHandle& control, OnLoop<ExperimentRegistry> registry,
                                            const v1::Experiment& request);
Result<v1::Experiment> get_experiment(const ExperimentRegistry& registry, const std::string& name);
Result<v1::Experiments> list_experiments(const ExperimentRegistry& registry, const std::string& name);
// Stops, resumes or removes an experiment.
Result<> steer_experiment(State& state, ExperimentRegistry& registry, const v1::SteerRequest& request);

// Returns the request that would run the variant as a deployment of that name.
v1::RunRequest request_for(const v1::Variant& variant, const std::string& name);
Result<core::Resolved> resolve_variant(const ControlHandle& control, const platform::BlobStore& blobs,
                                       const v1::Variant& variant);

}  // namespace sparkd::daemon
