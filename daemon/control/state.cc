#include "daemon/control/state.h"

#include <algorithm>

#include "core/reconcile/exposure.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/nccl_probe.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/timers.h"
#include "core/reconcile/timing.h"
#include "core/report/summary.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/log.h"

namespace sparkd::daemon {
namespace {

bool runs_anything(const v1::Workload& workload) {
  return std::ranges::any_of(workload.groups(),
                             [](const v1::Group& it) { return core::is_live(it.attempt()) || it.has_next(); });
}

}  // namespace

void State::announce(const v1::Event& event) const {
  platform::log(event.severity() == v1::Event::INFO ? platform::LogLevel::kInfo : platform::LogLevel::kWarning,
                core::printable(core::subject_of(event) + ": " + event.message()));
  on_event_(event);
}

Result<const v1::Launch*> State::launch(const std::string& workload, uint32_t revision) {
  auto& known = launches_[workload];
  if (!known.contains(revision)) {
    const v1::Revision stored = TRY(store_.revision(workload, revision));
    known[revision] = stored.launch();
  }
  return &known[revision];
}

Result<const v1::Launch*> State::target_launch(const std::string& workload) {
  return launch(workload, TRY(core::find_target(cluster_, workload))->revision());
}

Result<core::Environment> State::secrets() const {
  core::Environment values;
  for (const v1::Secret& secret : TRY(store_.secrets())) values[secret.name()] = secret.value();
  return values;
}

Result<core::Masker> State::masker() const {
  core::Strings values;
  for (const v1::Secret& secret : TRY(store_.secrets())) values.push_back(secret.value());
  return core::Masker(values);
}

Result<> State::commit(core::Change change, const v1::Revision* added) {
  core::stamp_stages(change.workload, platform::unix_ms());
  core::settle_settings(change.workload);
  const std::string name = change.workload.name();
  if (added != nullptr) change.revision = *added;
  if (Result<> saved = store_.save({&change, 1})) {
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
  if (change.probe) {
    change.probe->set_unix_ms(platform::unix_ms());
    // If that fails, the next start only probes again.
    (void)change_node(change.probe->nodes(0), [&](v1::Node& node) { core::remember_probe(node, *change.probe); });
  }
  for (const v1::Event& event : change.events) announce(event);
  on_commit_();
  return {};
}

Result<> State::end_hold() {
  TRY(store_.set_held(false));
  cluster_.held = false;
  record(core::EventType::kRestored, "", "the restore is confirmed", v1::Event::INFO);
  on_commit_();
  settle();
  return {};
}

Result<> State::remove_node(const std::string& id) {
  TRY(store_.remove_node(id));
  cluster_.nodes.erase(id);
  cluster_.removed_nodes.insert(id);
  return {};
}

Result<> State::change_node(const std::string& id, const std::function<void(v1::Node&)>& change) {
  if (!cluster_.nodes.contains(id)) return fail("the node has been removed", "see `sparkd node list`");
  v1::Node node = cluster_.node(id).node;
  change(node);
  TRY(store_.update_node(node));
  cluster_.nodes[id].node = std::move(node);
  on_commit_();
  return {};
}

Result<> State::configure(const v1::ClusterSettings& settings) {
  TRY(store_.set_settings(settings));
  cluster_.settings = settings;
  on_commit_();
  return {};
}

void State::note_addresses(const core::Strings& of_head, const core::Strings& controllers) {
  for (const auto& [id, view] : cluster_.nodes) {
    const auto& own = view.report.inventory().addresses();
    if (own.empty() || std::ranges::equal(own, view.node.addresses())) continue;
    // If that fails, it is tried again with the next call.
    (void)change_node(id, [&](v1::Node& node) { *node.mutable_addresses() = own; });
  }
  core::Strings all = core::cluster_addresses(cluster_, of_head);
  if (all == cluster_.addresses && controllers == cluster_.controllers) return;
  cluster_.addresses = std::move(all);
  cluster_.controllers = controllers;
  on_commit_();
}

Result<core::AttemptInputs> State::attempt_inputs() {
  core::AttemptInputs made{platform::random_hex(6), platform::random_hex(8), platform::unix_ms(),
                           platform::random_hex(32)};
  made.secrets = TRY(secrets());
  return made;
}

void State::pass_time(std::chrono::milliseconds step) {
  core::advance_timers(cluster_, step);
}

void State::note_usage(core::Usage usage) {
  cluster_.usage = std::move(usage);
  std::erase_if(cluster_.hurried, [&](const std::string& it) { return !cluster_.usage.requests.contains(it); });
}

void State::end_drain(const std::string& workload) {
  if (!cluster_.workloads.contains(workload)) return;
  for (const v1::Group& group : cluster_.workloads.at(workload).groups()) {
    if (!core::is_live(group.attempt())) cluster_.hurried.insert(group.attempt().id());
  }
  on_commit_();
}

Result<> State::restart(const std::string& name) {
  const v1::Launch& stored = *TRY(target_launch(name));
  const std::optional<core::Change> change = core::begin_restart(cluster_, name, stored, TRY(attempt_inputs()));
  return change ? commit(*change) : Result<>();
}

void State::settle() {
  std::vector<core::Change> changes;
  changes.reserve(unstored_.size());
  for (const std::string& name : unstored_) changes.push_back(core::begin_change(cluster_, name));
  for (const auto& [name, workload] : cluster_.workloads) {
    if (auto change = core::reconcile(workload, cluster_)) changes.push_back(*std::move(change));
  }
  const bool known_trouble = !std::exchange(blocked_, {}).empty();
  const auto check = [&](const std::string& name, const Result<>& done) {
    if (!done) blocked_.emplace(name, done.error());
  };
  for (const core::Change& change : changes) check(change.workload.name(), commit(change));
  for (const std::string& name : core::due_restarts(cluster_)) check(name, restart(name));
  if (known_trouble || blocked_.empty()) return;
  const auto& [name, error] = *blocked_.begin();
  record(core::EventType::kStoreFailed, "", fmt::format("{} cannot go on: {}; {}", name, one_line(error), error.remedy),
         v1::Event::ERROR);
}

void State::record(core::EventType type, const std::string& node, const std::string& message,
                   v1::Event::Severity severity) {
  v1::Event event = core::event_of(type, message, severity);
  event.set_node(node);
  record(event);
}

void State::record(const v1::Event& event) {
  announce(event);
  if (const Result<> added = store_.add_event(event); !added) platform::log_warning("{}", one_line(added.error()));
}

}  // namespace sparkd::daemon
