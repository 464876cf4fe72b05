#pragma once

#include <map>
#include <set>
#include <string>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// Those that bash, or the script that starts a rank, would change or depends on.
bool is_reserved_variable(const std::string& name);

// Gives a rank its variables, each after those that it names. The `late` ones wait for the release, and so do secrets,
// and any that names one of either.
void assign_variables(const std::map<std::string, v1::Variable>& variables, std::set<std::string> late,
                      v1::RankPlan& rank);

// Each NAME of a $NAME or a ${NAME}.
Strings variables_in(const std::string& text);

}  // namespace sparkd::core
