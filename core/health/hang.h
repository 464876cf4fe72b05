#pragma once

#include <chrono>
#include <optional>

#include "core/model/cluster.h"
#include "platform/result.h"

namespace sparkd::core {

// Of all of a group's ranks together.
struct GroupVitals {
  std::chrono::milliseconds quiet{};
  std::chrono::milliseconds unanswered{};
  std::vector<const v1::Vitals*> ranks;
};
// Nothing unless every rank is released and can be seen now.
std::optional<GroupVitals> vitals_of(const Cluster& cluster, const v1::Group& group);

struct Hang {
  int rank = 0;  // The frozen one, or else the first.
  Error error;
};
// For a group that is ready, or whose start is stuck.
std::optional<Hang> find_hang(const Cluster& cluster, const v1::Group& group);

// For a start that shows no progress, and no evidence of failure either.
std::optional<std::string> describe_slow_start(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
