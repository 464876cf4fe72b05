#pragma once

#include <chrono>

#include "core/model/cluster.h"

// The reconciler's only notion of time. Timers are not stored, so they start over with the controller.
namespace sparkd::core {

// A longer step means that the controller itself has stalled, and saw nothing of the time between.
inline constexpr std::chrono::seconds kLongestStep{2};

// Healthy time passes only while every rank can be seen, and none hangs.
void advance_timers(Cluster& cluster, std::chrono::milliseconds step);

// Since the attempt's stage, its wait for memory or its count of healthy periods last changed.
std::chrono::milliseconds time_as_it_is(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
