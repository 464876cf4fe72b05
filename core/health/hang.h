#pragma once

#include <chrono>
#include <optional>

#include "core/model/cluster.h"
#include "platform/result.h"

// Judges from the ranks' vitals whether an engine hangs or a start is stuck. Pure; any thread.
namespace sparkd::core {

// The vitals of all of a group's ranks together.
struct GroupVitals {
  std::chrono::milliseconds quiet{};
  std::chrono::milliseconds unanswered{};
  std::vector<const v1::Vitals*> ranks;
};
// Returns nothing unless every rank is released and its node is online. An engine that wants a key cannot be judged
// either: it answers, and may well serve those who have the key.
std::optional<GroupVitals> vitals_of(const Cluster& cluster, const v1::Group& group);

struct Hang {
  int rank = 0;  // The frozen rank, or else the first.
  Error error;
};
// Returns the hang of a ready group, or of a start that is stuck.
std::optional<Hang> find_hang(const Cluster& cluster, const v1::Group& group);

// Describes a start whose engine refuses sparkd's requests for want of a key.
std::optional<Error> find_missing_key(const Cluster& cluster, const v1::Group& group);

// Describes a start that shows no progress, and no evidence of failure either.
std::optional<std::string> describe_slow_start(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
