#pragma once

#include <chrono>

#include "core/model/cluster.h"

// The control loop's only notion of time. Timers are not stored, so they start over with the controller. Pure; any
// thread.
namespace sparkd::core {

// A longer step means that the controller itself has stalled, and saw nothing of the time between.
inline constexpr std::chrono::seconds kMaxStep{2};

// Agents report every second. A node is offline after this long without a report, and its ranks are left alone.
inline constexpr std::chrono::seconds kMaxSilence{4};

// Marks the node as offline, and returns the event that says so.
v1::Event set_offline(NodeView& view, const std::string& why);
// Whether the controller has only just started, and a node that may well be up has not reported yet.
bool awaits_first_reports(const Cluster& cluster);

// Healthy time passes only while every rank can be seen, and none hangs.
void advance_timers(Cluster& cluster, std::chrono::milliseconds step);

// The time since the attempt's stage, its wait for memory or its count of healthy periods last changed. It also begins
// anew when an idle timeout comes into force, which would otherwise stop the model under the command that caused that.
std::chrono::milliseconds time_in_state(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
