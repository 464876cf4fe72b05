#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include "sparkd/v1/model.pb.h"

// The cluster as JSON, for the client and the console. Programs rely on these fields: add to them, and never rename
// one. Pure; any thread.
namespace sparkd::core {

using Json = nlohmann::ordered_json;

// JSON cannot hold bytes that are not UTF-8; each becomes U+FFFD. An indent of -1 gives one line.
std::string dump(const Json& json, int indent);

template <typename Range, typename Convert>
Json list_of(const Range& range, Convert convert) {
  Json list = Json::array();
  for (const auto& item : range) list.push_back(convert(item));
  return list;
}

template <typename Range>
Json list_of(const Range& range) {
  return list_of(range, std::identity());
}

template <typename T>
Json or_null(bool known, const T& value) {
  return known ? Json(value) : Json();
}

Json fault_json(const v1::Fault& fault);
Json seconds_json(const v1::PhaseTimes& times);
Json loader_json(const v1::LoaderChoice& loader);
Json traffic_json(const v1::Traffic& traffic);
Json workload_json(const v1::WorkloadStatus& workload);
Json job_json(const v1::WorkloadStatus& job);
// These two return null if there is no NCCL probe result, or no cap.
Json nccl_probe_json(const v1::ProbeRecord& record);
Json clock_cap_json(const v1::NodeStatus& node);
Json status_json(const v1::ClusterStatus& status);
Json event_json(const v1::Event& event);

}  // namespace sparkd::core
