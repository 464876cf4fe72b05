#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"

// Judges what prepared ranks have answered to their questions: which programs they have, and which flags the engine
// knows. Pure; any thread.
//
// The engine is asked beside a start, once for an image with its mods, and the start does not wait. A mod or a mounted
// folder may change without a trace, so a kept answer that speaks against a command is not trusted: the engine is asked
// again, and only such a start waits for that.
namespace sparkd::core {

struct Objection {
  int rank = 0;
  Error error;
};
// Returns why the group's attempt cannot work, as far as its ranks have answered.
std::optional<Objection> find_objection(const Cluster& cluster, const v1::Group& group);
// Once the first rank's plan has been adapted: takes the help command out of it, unless the engine is to be asked.
void settle_question(const Cluster& cluster, v1::Group& group);
// Whether the rank's order has that command.
bool asks_engine(const v1::RankPlan& rank);
// Whether the engine is being asked again, because its kept answer speaks against the command.
bool awaits_answer(const Cluster& cluster, const v1::Group& group);
// Has the first node keep a new answer. Returns whether the engine has been asked since the last call.
bool keep_answer(const Cluster& cluster, Change& change, v1::Group& group);

// Whether any rank's engine is known to lack one of the flags that sparkd adds by itself.
bool lacks_optional_flag(const Cluster& cluster, const v1::Group& group, const std::string& flag);
// At the release: takes those flags out of the commands.
void drop_lacking_flags(const Cluster& cluster, v1::Group& group);

// Returns a warning if the last answer of an image and mods with these names speaks against the plan.
std::optional<std::string> foresee_objection(const Cluster& cluster, const v1::Plan& plan);

}  // namespace sparkd::core
