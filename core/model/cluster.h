#pragma once

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/events.h"
#include "core/model/host.h"
#include "core/model/usage.h"
#include "platform/result.h"

// The controller's picture of its nodes and workloads, and a change to one workload. Pure; any thread.
namespace sparkd::core {

struct NodeView {
  v1::Node node;
  bool head = false;
  bool online = false;
  bool outdated = false;                   // Its agent lacks kImagesAndMpi.
  v1::NodeReport report;                   // The latest, even after the node went offline.
  std::array<uint64_t, 2> memory_peaks{};  // The most that was available in this span of time, and in the one before.
  std::chrono::milliseconds peak_age{};
  std::optional<std::chrono::milliseconds> silence;  // Since its last report. Unset until the first.
};

// The causes of a restart. Their names are stored, and are the values of a metric's label.
inline constexpr const char* kRequestedRestart = "requested";
inline constexpr std::array kRestartCauses{kRequestedRestart, "crash", "hang",          "out_of_memory",
                                           "reboot",          "guard", "unclean_reboot"};
inline const char* name_of(v1::Ending ending) {
  return kRestartCauses.at(v1::Ending_IsValid(ending) ? ending + 1 : 1);
}

// How long an attempt has been in its present situation. See core/reconcile/timers.h.
struct Timer {
  uint64_t situation = 0;
  std::chrono::milliseconds elapsed{};
};

// All that the controller's decisions are made from. It is plain data, and the control loop owns the live copy.
struct Cluster {
  std::map<std::string, NodeView> nodes;          // By id.
  std::map<std::string, v1::Workload> workloads;  // By name.
  bool held = false;  // After a restore: no order is given, and no intent taken, until the user has confirmed.
  std::set<std::string> removed_nodes;          // Ids.
  std::map<std::string, Timer> timers;          // By attempt.
  std::chrono::milliseconds uptime{};           // Of the controller.
  std::chrono::milliseconds loading_resumes{};  // Until this uptime, no request loads a model.
  Usage usage;
  std::map<std::string, std::vector<v1::Transfer>> image_copies;  // By the attempt that has made the image.
  v1::ClusterSettings settings;
  Strings addresses;    // Of the head and every node, sorted.
  Strings controllers;  // Where agents reach the controller, best first.

  // Both lookups return an empty record for what is unknown.
  const NodeView& node(const std::string& id) const;
  const v1::Workload& workload(const std::string& name) const;
  template <typename Ids>
  Hosts hosts(const Ids& ids) const {
    Hosts found;
    for (const std::string& id : ids) found.push_back({node(id).node.name(), node(id).report.inventory()});
    return found;
  }
  // The ids of the nodes that are online: the head's first, then by name.
  Strings online_nodes() const;
  // What the node last said of the attempt, if anything.
  const v1::RankReport* report(const std::string& node_id, const std::string& attempt) const;
};

// A workload's next state. It must be stored before anyone is told of it. A workload with no group is to be deleted.
struct Change {
  v1::Workload workload;
  std::vector<v1::Event> events;
  std::optional<v1::ProbeRecord> probe;                         // For its first node to remember.
  std::optional<std::pair<std::string, v1::KnownImage>> image;  // For that node to remember.
  std::optional<v1::Revision> revision;                         // A new one, which is stored with the workload.
  bool only_stops = false;  // Such a change takes effect even if it cannot be stored.

  void record(EventType type, const std::string& message, v1::Event::Severity severity = v1::Event::INFO);
};
// A change that starts from the workload as it is, or from a new one of that name.
Change begin_change(const Cluster& cluster, const std::string& name);

inline Failure node_is_offline() {
  return unavailable("the node is offline", "start its agent, or check its network");
}
inline Failure no_such_rank(const std::string& whose, uint32_t rank, int count) {
  return bad_input(fmt::format("{} has no rank {}", whose, rank), fmt::format("its ranks are 0 to {}", count - 1));
}

const v1::Group* find_group(const v1::Workload& workload, v1::Group::Role role);
v1::Group* find_group(v1::Workload& workload, v1::Group::Role role);

// Whether the attempt is neither stopping nor ended.
inline bool is_live(const v1::Attempt& attempt) {
  return attempt.stage() < v1::Attempt::STOPPING;
}
// Whether the group may have a process on the node, now or once its next attempt begins.
bool occupies(const v1::Group& group, const std::string& node_id);
// Whether the group occupies the node, or waits to be restarted there. Its ports and memory are kept for it.
bool wants(const v1::Group& group, const std::string& node_id);
// Whether the group runs, or will without another word from the user.
inline bool is_active(const v1::Group& group) {
  return is_live(group.attempt()) || group.has_next() || group.recovery().pending();
}

// The image that the group's job makes, if any.
inline const v1::NewImage* new_image_of(const v1::Group& group) {
  const auto& ranks = group.attempt().plan().ranks();
  return !ranks.empty() && ranks[0].spec().has_new_image() ? &ranks[0].spec().new_image() : nullptr;
}

void stop_group(v1::Group& group);
void retire_group(v1::Group& group);

}  // namespace sparkd::core
