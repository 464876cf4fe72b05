#pragma once

#include <optional>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Short summaries of samples and status, for people to read. Pure; any thread.
namespace sparkd::core {

// Returns the highest temperature of all the node's sensors, in degrees Celsius.
inline std::optional<double> hottest(const v1::Health& health) {
  std::optional<double> most;
  const auto take = [&](double celsius) { most = std::max(celsius, most.value_or(celsius)); };
  for (const v1::Temperature& sensor : health.host().temperatures()) take(sensor.celsius());
  for (const v1::GpuSample& gpu : health.nvml().gpus()) {
    if (gpu.has_celsius()) take(gpu.celsius());
  }
  return most;
}

// Returns what holds the GPU's clock down now, other than being idle.
inline Strings slowdowns(const v1::GpuSample& gpu) {
  Strings reasons;
  for (const v1::Amount& reason : gpu.throttled()) {
    if (reason.value() > 0 && reason.name() != "idle") reasons.push_back(reason.name());
  }
  return reasons;
}

// Returns what the ranks' logs say that their engine chose, without repeats.
inline std::vector<v1::Finding> findings_of(const v1::GroupStatus& group) {
  std::vector<v1::Finding> findings;
  for (const v1::RankStatus& rank : group.ranks()) {
    for (const v1::Finding& finding : rank.log().findings()) {
      const auto same = [&](const v1::Finding& it) {
        return it.subject() == finding.subject() && it.value() == finding.value();
      };
      if (std::ranges::none_of(findings, same)) findings.push_back(finding);
    }
  }
  return findings;
}

inline std::string subject_of(const v1::Event& event) {
  return !event.workload().empty() ? event.workload() : !event.node().empty() ? event.node() : "cluster";
}

inline std::string message_of(const v1::Event& event) {
  return event.by().empty() ? event.message() : event.message() + ", by " + event.by();
}

inline std::string state_of(const v1::NodeStatus& node) {
  return std::string(node.online() ? "online" : "offline") + (node.drained() ? ", drained" : "");
}

// Returns the deployments that have a running or restarting rank on the node.
inline Strings deployments_on(const v1::ClusterStatus& status, const std::string& node) {
  Strings names;
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    const auto is_there = [&](const v1::GroupStatus& it) {
      return (it.stage() != v1::Attempt::ENDED || it.recovering()) &&
             std::ranges::count(it.ranks(), node, &v1::RankStatus::node) > 0;
    };
    if (std::ranges::any_of(workload.groups(), is_there)) names.push_back(workload.name());
  }
  return names;
}

}  // namespace sparkd::core
