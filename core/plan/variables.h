#pragma once

#include <map>
#include <set>
#include <string>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Makes and orders a rank's environment variables, and keeps the secret ones out of its spec. Pure; any thread.
namespace sparkd::core {

v1::Variable make_variable(const std::string& name, const std::string& value, bool expand = false);
bool has_variable(const v1::Launch& launch, const std::string& name);

// Returns whether bash, or the rank's entrypoint, would change the variable or depends on it.
bool is_reserved_variable(const std::string& name);

// Gives a rank its variables, each after those that it names. Secrets, `late` variables, and any that name either, wait
// for the release.
void assign_variables(const std::map<std::string, v1::Variable>& variables, std::set<std::string> late,
                      v1::RankPlan& rank);

// Returns each NAME of a $NAME or a ${NAME}.
Strings variables_in(const std::string& text);

}  // namespace sparkd::core
