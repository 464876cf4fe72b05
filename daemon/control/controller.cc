#include "daemon/control/controller.h"

#include <algorithm>

#include "core/engine/registry.h"
#include "core/model/fault.h"
#include "core/model/protocol.h"
#include "core/reconcile/exposure.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "daemon/control/addresses.h"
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

Controller::Controller(State state, Path state_folder, platform::Endpoint agents)
    : folder(std::move(state_folder)),
      listen(std::move(agents)),
      blobs(folder / "blobs"),
      state_(std::move(state)),
      gateway_(state_, [this] { loop_.post([this] { tick(); }); }) {}

Result<std::unique_ptr<Controller>> Controller::start(State state, const Path& state_folder,
                                                      platform::Endpoint listen) {
  std::unique_ptr<Controller> controller(new Controller(std::move(state), state_folder, std::move(listen)));
  TRY(controller->loop_.call([&] { return controller->load().map([&] { controller->start_timers(); }); }));
  return controller;
}

Result<> Controller::load() {
  gateway_.config = TRY(state_.store().gateway_config());
  for (const v1::Webhook& hook : TRY(state_.store().webhooks())) webhooks_.add(hook);
  return experiments_.load();
}

void Controller::start_timers() {
  state_.on_commit([this] {
    gateway_.publish();
    sessions_.publish();
    changes_.notify();
  });
  state_.on_event([this](const v1::Event& event) { webhooks_.notify(event); });
  loop_.every(250ms, [this] {
    tick();
    changes_.notify();
  });
  loop_.every(core::EngineMetrics::kStep,
              [this] { engines_.step(state_.cluster(), platform::monotonic_time(), platform::unix_ms()); });
  loop_.every(core::EngineMetrics::kStep, [this] { (void)state_.store().set_samples(means_.add(status())); });
  // After a failure, the next turn tries again.
  loop_.every(15s, [this] { (void)state_.store().set_samples(means_.so_far()); });
  loop_.every(1s, [this] { (void)gateway_.request_log.save(); });
  loop_.every(500ms, [this] {
    note_addresses();
    for (const v1::Event& event : links_.step(state_.cluster(), platform::monotonic_time())) state_.record(event);
  });
  note_addresses();
  sessions_.tick(Sessions::Clock::now());
  gateway_.publish();  // The routes hold the API keys, so they must be there before the gateway listens.
}

void Controller::note_addresses() {
  loop_.assert_current();
  core::Strings controllers;
  for (const std::string& host : reachable_addresses(listen))
    controllers.push_back(platform::Endpoint{host, listen.port}.text());
  state_.note_addresses(platform::sending_addresses(), controllers);
}

void Controller::tick() {
  loop_.assert_current();
  gateway_.observe(engines_.traffic(state_.cluster(), platform::monotonic_time()));
  sessions_.tick(Sessions::Clock::now());
  gateway_.publish();
  // A drain may have ended.
  const auto is_stopping = [](const v1::Group& it) { return it.attempt().stage() == v1::Attempt::STOPPING; };
  if (std::ranges::any_of(state_.cluster().workloads,
                          [&](const auto& it) { return std::ranges::any_of(it.second.groups(), is_stopping); }))
    sessions_.publish();
}

v1::ClusterStatus Controller::status() {
  loop_.assert_current();
  v1::ClusterStatus status;
  status.set_version(platform::version());
  status.set_client_protocol(core::kClientProtocol);
  status.set_held(state_.cluster().held);
  *status.mutable_settings() = state_.cluster().settings;
  if (!state_.loop().blocked().empty())
    *status.mutable_store_error() = core::to_fault(state_.loop().blocked().begin()->second);
  status.set_unix_ms(platform::unix_ms());
  if (!gateway_.listener.urls().empty()) status.set_gateway_url(gateway_.listener.urls(0));
  for (const auto& [id, view] : state_.cluster().nodes)
    *status.add_nodes() = sessions_.status(id, Sessions::Clock::now());
  std::sort(status.mutable_nodes()->begin(), status.mutable_nodes()->end(),
            [](const v1::NodeStatus& a, const v1::NodeStatus& b) { return a.name() < b.name(); });
  const std::map<std::string, v1::Traffic> traffic = engines_.traffic(state_.cluster(), platform::monotonic_time());
  for (v1::WorkloadStatus& workload : core::workload_statuses(state_.cluster(), status.unix_ms())) {
    if (traffic.contains(workload.name())) *workload.mutable_traffic() = traffic.at(workload.name());
    if (const uint32_t revision = workload.groups(0).revision(); revision > 0) {
      if (const auto launch = state_.launch(workload.name(), revision)) {
        workload.set_model((*launch)->model());
        workload.set_engine(core::engine_name(**launch));
      }
      const v1::Workload& stored = state_.cluster().workloads.at(workload.name());
      const v1::Group* serving = core::serving_group(stored);
      if (const auto launch = state_.launch(workload.name(), serving != nullptr ? serving->revision() : revision))
        add_exposure(state_.cluster(), stored, **launch, workload);
    }
    if (const auto blocked = state_.loop().blocked().find(workload.name()); blocked != state_.loop().blocked().end()) {
      workload.set_reason_code(v1::WorkloadStatus::STORE_FAILED);
      workload.set_reason(fmt::format("{}{}it cannot go on: {}; {}", workload.reason(),
                                      workload.reason().empty() ? "" : "; ", one_line(blocked->second),
                                      blocked->second.remedy));
    }
    workload.set_nccl_on_sockets(std::ranges::any_of(
        workload.groups(), [&](const v1::GroupStatus& it) { return links_.is_on_sockets(it.attempt()); }));
    *status.add_workloads() = std::move(workload);
  }
  for (v1::WorkloadStatus& job : core::job_statuses(state_.cluster(), status.unix_ms())) {
    if (const auto launch = state_.launch(job.name(), job.groups(0).revision()))
      job.set_command(core::job_command(**launch));
    *status.add_jobs() = std::move(job);
  }
  for (v1::Webhook& hook : webhooks_.list()) *status.add_webhooks() = std::move(hook);
  return status;
}

}  // namespace sparkd::daemon
