#include "daemon/state.h"

#include <algorithm>

#include "core/reconcile/reconcile.h"
#include "core/reconcile/timing.h"
#include "core/report/summary.h"
#include "platform/clock.h"
#include "platform/log.h"

namespace sparkd::daemon {
namespace {

void log_event(const v1::Event& event) {
  platform::log(event.severity() == v1::Event::INFO ? platform::LogLevel::kInfo : platform::LogLevel::kWarning,
                core::printable(core::subject_of(event) + ": " + event.message()));
}

bool runs_anything(const v1::Workload& workload) {
  return std::ranges::any_of(workload.groups(),
                             [](const v1::Group& it) { return core::is_live(it.attempt()) || it.has_next(); });
}

}  // namespace

Result<const v1::Launch*> State::launch(const std::string& workload, uint32_t revision) {
  auto& known = launches_[workload];
  if (!known.contains(revision)) {
    const v1::Revision stored = TRY(store_.revision(workload, revision));
    known[revision] = stored.launch();
  }
  return &known[revision];
}

Result<> State::commit(core::Change change, const v1::Revision* added) {
  core::stamp_stages(change.workload, platform::unix_ms());
  const std::string name = change.workload.name();
  if (Result<> saved = store_.save(change, added)) {
    unstored_.erase(name);
  } else if (runs_anything(change.workload)) {
    return saved;
  } else if (unstored_.insert(name).second) {
    platform::log_warning("{}; {} is stopped regardless", one_line(saved.error()), name);
  }
  if (added != nullptr || change.workload.groups().empty()) launches_.erase(name);
  if (change.workload.groups().empty()) {
    cluster_.workloads.erase(name);
  } else {
    cluster_.workloads[name] = change.workload;
  }
  std::ranges::for_each(change.events, log_event);
  on_commit_();
  return {};
}

Result<> State::end_hold() {
  TRY(store_.set_held(false));
  cluster_.held = false;
  record("restored", "", "the restore is confirmed", v1::Event::INFO);
  on_commit_();
  settle();
  return {};
}

void State::settle() {
  std::vector<core::Change> changes;
  for (const std::string& name : unstored_) {
    const auto known = cluster_.workloads.find(name);
    core::Change change{known != cluster_.workloads.end() ? known->second : v1::Workload()};
    change.workload.set_name(name);
    changes.push_back(std::move(change));
  }
  for (const auto& [name, workload] : cluster_.workloads) {
    if (auto change = core::reconcile(workload, cluster_)) changes.push_back(*std::move(change));
  }
  const bool known_trouble = std::exchange(unsettled_, false);
  for (const core::Change& change : changes) {
    const Result<> done = commit(change);
    unsettled_ = unsettled_ || !done;
    if (!done && !known_trouble) platform::log_warning("{} waits: {}", change.workload.name(), one_line(done.error()));
  }
}

void State::record(const std::string& type, const std::string& node, const std::string& message,
                   v1::Event::Severity severity) {
  v1::Event event;
  event.set_severity(severity);
  event.set_type(type);
  event.set_node(node);
  event.set_message(message);
  log_event(event);
  if (const Result<> added = store_.add_event(event); !added) platform::log_warning("{}", one_line(added.error()));
}

}  // namespace sparkd::daemon
