#pragma once

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Pins a launch to one commit of its model. Pure; any thread.
namespace sparkd::core {

// Makes the launch serve that commit whatever becomes of the branch, for an exported recipe.
Result<v1::Launch> with_model_commit(v1::Launch launch, const std::string& commit);

}  // namespace sparkd::core
