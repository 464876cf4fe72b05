#pragma once

#include "core/model/cluster.h"
#include "platform/result.h"

// When a start runs the NCCL probe, and what is remembered of it. Pure; any thread.
namespace sparkd::core {

// Called at the release. The ranks run the NCCL probe before their engine starts, unless they have passed, or been
// unable to run, with the same boots, links, images and settings.
void arrange_nccl_probe(const Cluster& cluster, const v1::Workload& workload, v1::Group& group);

// Notes the result once the ranks have told it. False if there is nothing new.
bool notice_nccl_probe(const Cluster& cluster, Change& change, v1::Group& group);

// The error of a rank that has ended because the NCCL probe did not pass.
std::optional<Error> nccl_probe_failure(const v1::Workload& workload, const v1::Group& group,
                                        const v1::RankReport& report);

// A result is kept in the record of the first node that took part.
void remember_nccl_probe(v1::Node& node, const v1::ProbeRecord& record);
void remember_link(v1::Node& node, const v1::LinkResult& result);
// What the node remembers and still holds, with names in place of ids.
void add_fabric_results(const Cluster& cluster, const v1::Node& node, v1::NodeStatus& status);

}  // namespace sparkd::core
