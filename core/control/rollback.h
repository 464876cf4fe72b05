#pragma once

#include "core/control/decision.h"

// Which stored revision `sparkd rollback` returns to, and how one replica gets there. Pure; any thread.
namespace sparkd::core {

// By revision. Each has its settings, even those that 0.1.0 stored without.
Result<std::map<uint32_t, v1::Outcome>> outcomes_of(const Cluster& cluster, Sources& sources, const std::string& name);

// The image that a revision had on the target's first node, or else on any.
v1::ImagePin first_image(const v1::Outcome& outcome, const v1::Group& target);

// The last good revision: the present one after an update that never took over, and otherwise the other one that last
// served on every replica.
Result<uint32_t> last_good_revision(const Cluster& cluster, Sources& sources, const std::string& name);

// Runs the stored revision again. If another deployment has taken its port, a copy of it runs on a free one.
Result<Decision> roll_back_replica(const Cluster& cluster, Sources& sources, const std::string& name, uint32_t number);

// The stored revision of `replica` that matches revision `number` of its first replica, if it has one.
Result<std::optional<uint32_t>> matching_revision(const Cluster& cluster, Sources& sources, const std::string& replica,
                                                  uint32_t number);
// Gives `replica` a new revision with the recipe, the image and the model commit of revision `number` of `from`.
Result<Decision> copy_revision(const Cluster& cluster, Sources& sources, const std::string& replica,
                               const std::string& from, uint32_t number);

// The request that runs the revision's recipe again, with its versions and its own number of replicas.
Result<v1::DeployRequest> request_for_revision(const Cluster& cluster, Sources& sources, const std::string& name,
                                               uint32_t number);

}  // namespace sparkd::core
