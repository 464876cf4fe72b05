#include "daemon/control/controller.h"

#include <algorithm>

#include "core/engine/registry.h"
#include "core/model/fault.h"
#include "core/reconcile/exposure.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "core/text/ipv4.h"
#include "daemon/handlers/history.h"
#include "daemon/handlers/trials.h"
#include "platform/clock.h"
#include "platform/version.h"

namespace sparkd::daemon {

using namespace std::chrono_literals;

namespace {

void add_exposure(const core::Cluster& cluster, const v1::Workload& workload, const v1::Launch& launch,
                  v1::WorkloadStatus& status) {
  const v1::Group* serving = core::serving_group(workload);
  const v1::Group* group = serving != nullptr ? serving : core::find_group(workload, v1::Group::TARGET);
  if (group == nullptr) return;
  status.set_expose(core::exposure_of(cluster, *group, launch));
  status.set_open(serving != nullptr && status.expose() == "lan" &&
                  serving->attempt().plan().ranks(0).release().probe().bearer_token().empty());
}

}  // namespace

Controller::Controller(State loaded, platform::Credentials ca, const Path& state_folder, platform::Endpoint agents,
                       std::chrono::seconds certificate_lifetime, core::GatewayConfig directory)
    : state(std::move(loaded)),
      desk(state, std::move(directory), [this] { loop.post([this] { attend_to_gateway(); }); }),
      folder(state_folder),
      authority{std::move(ca), certificate_lifetime},
      listen(std::move(agents)),
      blobs(folder / "blobs") {
  state.on_commit([this] {
    desk.publish();
    sessions.publish();
    changes.notify();
  });
  state.on_event([this](const v1::Event& event) { notifier.tell(event); });
  loop.every(250ms, [this] {
    sessions.tick(Sessions::Clock::now());
    for (const auto& [id, view] : state.cluster().nodes) {
      if (!view.online) abandon_calls(id);
    }
    roll_back_failures(state);
    attend_to_gateway();
    changes.notify();
  });
  loop.every(core::EngineBoard::kStep,
             [this] { engines.step(state.cluster(), platform::monotonic_time(), platform::unix_ms()); });
  loop.every(500ms, [this] {
    note_addresses();
    for (const v1::Event& event : links.step(state.cluster(), platform::monotonic_time())) state.record(event);
  });
  // A blob is uploaded just before the revision that names it, so young ones stay.
  const auto sweep = [this] {
    if (const auto keep = state.store().digests()) blobs.sweep(*keep, 1h);
  };
  loop.every(1h, sweep);
  loop.post([this, sweep] {
    note_addresses();
    remove_trials(state);
    state.settle();
    desk.publish();
    sweep();
  });
}

void Controller::note_addresses() {
  core::Strings controllers;
  for (const std::string& host : reachable_addresses(listen))
    controllers.push_back(platform::Endpoint{host, listen.port}.text());
  state.note_addresses(platform::sending_addresses(), controllers);
}

void Controller::attend_to_gateway() {
  desk.step(engines.traffic(state.cluster(), platform::monotonic_time()),
            !sessions.awaits_first_reports(Sessions::Clock::now()));
  // A drain may have ended.
  const auto is_stopping = [](const v1::Group& it) { return it.attempt().stage() == v1::Attempt::STOPPING; };
  if (std::ranges::any_of(state.cluster().workloads,
                          [&](const auto& it) { return std::ranges::any_of(it.second.groups(), is_stopping); }))
    sessions.publish();
}

v1::ClusterStatus Controller::status() {
  v1::ClusterStatus status;
  status.set_version(platform::version());
  status.set_held(state.cluster().held);
  *status.mutable_settings() = state.cluster().settings;
  if (!state.blocked().empty()) *status.mutable_store_trouble() = core::to_fault(state.blocked().begin()->second);
  status.set_unix_ms(platform::unix_ms());
  if (!desk.access.urls().empty()) status.set_gateway_url(desk.access.urls(0));
  for (const auto& [id, view] : state.cluster().nodes)
    *status.add_nodes() = sessions.status(id, Sessions::Clock::now());
  std::sort(status.mutable_nodes()->begin(), status.mutable_nodes()->end(),
            [](const v1::NodeStatus& a, const v1::NodeStatus& b) { return a.name() < b.name(); });
  const std::map<std::string, v1::Traffic> traffic = engines.traffic(state.cluster(), platform::monotonic_time());
  for (v1::WorkloadStatus& workload : core::workload_statuses(state.cluster(), status.unix_ms())) {
    if (traffic.contains(workload.name())) *workload.mutable_traffic() = traffic.at(workload.name());
    if (const uint32_t revision = workload.groups(0).revision(); revision > 0) {
      if (const auto launch = state.launch(workload.name(), revision)) {
        workload.set_model((*launch)->model());
        workload.set_engine(core::engine_name(**launch));
      }
      const v1::Workload& stored = state.cluster().workloads.at(workload.name());
      const v1::Group* serving = core::serving_group(stored);
      if (const auto launch = state.launch(workload.name(), serving != nullptr ? serving->revision() : revision))
        add_exposure(state.cluster(), stored, **launch, workload);
    }
    if (const auto blocked = state.blocked().find(workload.name()); blocked != state.blocked().end())
      workload.set_reason(fmt::format("{}{}it cannot go on: {}; {}", workload.reason(),
                                      workload.reason().empty() ? "" : "; ", one_line(blocked->second),
                                      blocked->second.remedy));
    workload.set_nccl_on_sockets(std::ranges::any_of(
        workload.groups(), [&](const v1::GroupStatus& it) { return links.is_on_sockets(it.attempt()); }));
    *status.add_workloads() = std::move(workload);
  }
  for (v1::WorkloadStatus& job : core::job_statuses(state.cluster(), status.unix_ms())) {
    if (const auto launch = state.launch(job.name(), job.groups(0).revision()))
      job.set_command(core::job_command(**launch));
    *status.add_jobs() = std::move(job);
  }
  for (v1::Webhook& hook : notifier.list()) *status.add_webhooks() = std::move(hook);
  return status;
}

void Controller::abandon_calls(const std::string& node) {
  for (const auto& [id, call] : calls) {
    if (call->node != node || call->replies.closed()) continue;
    v1::CallReply reply;
    *reply.mutable_fault() = core::to_fault(core::node_is_offline().value());
    call->replies.push_or_replace(std::move(reply));
    call->replies.close();
  }
}

void Controller::await_nodes() {
  for (uint64_t seen = 0; loop.call([&] { return sessions.awaits_first_reports(Sessions::Clock::now()); });) {
    changes.wait(seen, std::chrono::milliseconds(250));
  }
}

}  // namespace sparkd::daemon
