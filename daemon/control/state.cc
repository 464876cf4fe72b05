#include "daemon/control/state.h"

#include <algorithm>

#include "core/reconcile/exposure.h"
#include "core/reconcile/known_images.h"
#include "core/reconcile/nccl_probe.h"
#include "core/report/summary.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/log.h"

namespace sparkd::daemon {

void State::announce(const v1::Event& event) const {
  platform::log(event.severity() == v1::Event::INFO ? platform::LogLevel::kInfo : platform::LogLevel::kWarning,
                core::printable(core::subject_of(event) + ": " + core::message_of(event)));
  on_event_(event);
}

Result<v1::IntentReply> State::apply(Result<core::Decision> decision) {
  core::Decision signed_decision = TRY(std::move(decision));
  for (core::Change& change : signed_decision.changes) {
    for (v1::Event& event : change.events) event.set_by(caller_);
  }
  return loop_.apply(std::move(signed_decision));
}

Result<const v1::Launch*> State::launch(const std::string& workload, uint32_t revision) {
  auto& known = launches_[workload];
  if (!known.contains(revision)) {
    const v1::Revision stored = TRY(store_.revision(workload, revision));
    known[revision] = stored.launch();
  }
  return &known[revision];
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

int64_t State::unix_ms() {
  return platform::unix_ms();
}

void State::publish(std::span<const core::Change> changes) {
  for (const core::Change& change : changes) {
    if (change.revision || change.workload.groups().empty()) launches_.erase(change.workload.name());
  }
  for (const core::Change& change : changes) {
    if (std::optional<v1::ProbeRecord> probe = change.probe) {
      probe->set_unix_ms(platform::unix_ms());
      // If the result cannot be stored, the next start only runs the NCCL probe again.
      (void)change_node(probe->nodes(0), [&](v1::Node& node) { core::remember_nccl_probe(node, *probe); });
    }
    if (auto image = change.image) {
      image->second.set_unix_ms(platform::unix_ms());
      (void)change_node(image->first, [&](v1::Node& node) { core::remember_image(node, image->second); });
    }
    for (const v1::Event& event : change.events) announce(event);
  }
  on_commit_();
}

Result<> State::end_hold() {
  TRY(store_.set_held(false));
  cluster_.held = false;
  record(core::EventType::kRestored, "", "the restore is confirmed", v1::Event::INFO);
  on_commit_();
  loop_.settle();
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
    // If the addresses cannot be stored, the next call tries again.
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

void State::record(core::EventType type, const std::string& node, const std::string& message,
                   v1::Event::Severity severity) {
  v1::Event event = core::event_of(type, message, severity);
  event.set_node(node);
  event.set_by(caller_);
  record(event);
}

void State::record(const v1::Event& event) {
  announce(event);
  if (const Result<> added = store_.add_event(event); !added) platform::log_warning("{}", one_line(added.error()));
}

}  // namespace sparkd::daemon
