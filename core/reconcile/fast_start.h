#pragma once

#include <optional>
#include <string>

#include "core/health/hang.h"
#include "core/model/cluster.h"

// Chooses how an attempt's start is shortened, judges whether that has failed, and learns from it. Pure; any thread.
namespace sparkd::core {

// With less memory available, a rank imports its engine only at its release.
inline constexpr uint64_t kMemoryToPark = uint64_t{4} << 30U;

// Adapts the release of one rank, which is newly prepared, to the engine that it has. Returns whether there was one.
bool adapt_next_rank(const Cluster& cluster, v1::Group& group);
// Whether a rank has yet to import the engine that it is to park.
bool is_importing(const Cluster& cluster, const v1::Group& group);

struct ForeseenStart {
  v1::Plan plan;  // With the loader in its commands.
  std::optional<v1::LoaderChoice> loader;
  std::string plain_reason;
};
// Returns the choices that the group's start would make, as far as they can be told from earlier starts.
ForeseenStart foresee_start(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                            const v1::ModelFacts& model);
// At the release: chooses a loader unless the revision has one, and has the attempt follow that choice.
void settle_loader(const Cluster& cluster, const std::string& workload, v1::Group& group);
// Returns the rank's release, with the plan's loader if `with_loader` is set.
v1::Release release_of(const v1::Plan& plan, int rank, bool with_loader);

// Whether the attempt's start differs from a plain one, so that a plain one may work where it fails.
bool is_shortened(const v1::Attempt& attempt);
// A bad fork may hang. This finds that sooner than find_hang() would, since the plain start that follows costs little.
std::optional<Hang> find_stalled_fast_start(const Cluster& cluster, const v1::Workload& workload,
                                            const v1::Group& group);
// Returns an attempt with the same plan, which takes the place of one that was released.
v1::Attempt repeated_attempt(const v1::Attempt& failed);
// The same for the group's attempt, which has failed for that cause, and without all that shortens the start.
v1::Attempt plain_attempt(const Cluster& cluster, const v1::Group& group, const std::string& cause);

// Notes what a start that is newly ready has shown about its image and its loader.
void learn_from_start(const Cluster& cluster, Change& change, v1::Group& group);
// Notes the length of a plain start, once the attempt has its ledger.
void note_plain_start(v1::Workload& workload, const v1::Group& group);

}  // namespace sparkd::core
