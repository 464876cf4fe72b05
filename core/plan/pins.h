#pragma once

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// The launch, serving that commit of its model whatever has become of the branch.
// For an exported recipe.
Result<v1::Launch> with_model_commit(v1::Launch launch, const std::string& commit);

}  // namespace sparkd::core
