#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/optimize/levers.h"
#include "core/plan/resolve.h"

// Turns an engine's table and the owner's wishes into the axes of a search. Pure; any thread.
namespace sparkd::core {

using OwnValues = std::vector<std::pair<std::string, Strings>>;  // Of --try, by key.
// Resolves the deployment's recipe with these settings added.
using ResolveWith = std::function<Result<Resolved>(const std::vector<v1::Setting>&)>;

// Every choice resolves, and changes the launch. One of the owner's own that cannot is an error.
Result<std::vector<v1::Axis>> choose_axes(const Deployed& deployed, const v1::Optimization::Request& request,
                                          const OwnValues& own, const ResolveWith& resolve_with);

}  // namespace sparkd::core
