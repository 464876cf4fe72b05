#pragma once

#include <optional>

#include "core/model/cluster.h"

// Accounts for a start's time, from the marks in its ranks' reports. Pure; any thread.
namespace sparkd::core {

// Covers the group's attempt from its beginning until it was ready, or else until `unix_ms`.
v1::Ledger ledger_of(const Cluster& cluster, const v1::Group& group, int64_t unix_ms);
// The workload must have had a start.
v1::Ledger last_start_of(const v1::Workload& workload);

// Whether the rank's log has shown that phase, or one that follows it.
bool has_logged(const Cluster& cluster, const v1::Group& group, int rank, v1::StartPhase phase);
// Returns the rest of the first finding about the start, from any rank, that begins with these words.
std::optional<std::string> start_finding(const Cluster& cluster, const v1::Group& group, std::string_view words);

// Expects the rest of a start to take as long as in the last one, but for what had to be fetched or waited for.
double seconds_left(const v1::PhaseTimes& so_far, const v1::PhaseTimes& last);

}  // namespace sparkd::core
