#pragma once

#include <memory>

#include "core/health/engine_metrics.h"
#include "core/health/link_monitor.h"
#include "daemon/control/control_handle.h"
#include "daemon/control/experiment_registry.h"
#include "daemon/control/fetches.h"
#include "daemon/control/gateway_sync.h"
#include "daemon/control/sessions.h"
#include "daemon/control/webhook_notifier.h"
#include "platform/blob_store.h"
#include "platform/change_notifier.h"
#include "platform/net.h"

namespace sparkd::daemon {

// Owns the loop and all the state on it, and gives the control loop (core/control) its ticks. Any thread may call the
// public methods. Only the servers see this class: they give each handler the few references that it needs.
class Controller {
 public:
  // Loads the rest of what is stored, and starts the loop's timers. Agents reach the controller at `listen`.
  static Result<std::unique_ptr<Controller>> start(State state, const Path& state_folder, platform::Endpoint listen);
  ~Controller() { loop_.stop(); }

  ControlHandle control() { return ControlHandle(*this); }
  OnLoop<State> state() { return {loop_, state_}; }
  OnLoop<Sessions> sessions() { return {loop_, sessions_}; }
  OnLoop<GatewaySync> gateway() { return {loop_, gateway_}; }
  OnLoop<ExperimentRegistry> experiments() { return {loop_, experiments_}; }
  OnLoop<WebhookNotifier> webhooks() { return {loop_, webhooks_}; }
  OnLoop<Fetches> fetches() { return {loop_, fetches_}; }
  OnLoop<core::EngineMetrics> engines() { return {loop_, engines_}; }
  OnLoop<core::LinkMonitor> links() { return {loop_, links_}; }
  RouteTable& route_table() { return gateway_.route_table; }
  // The loop itself, for the watchdog that checks whether it still turns.
  platform::Loop& loop() { return loop_; }
  // Wakes the threads that wait in ControlHandle::await_change.
  void notify_change() { changes_.notify(); }

  const Path folder;
  const platform::Endpoint listen;
  const platform::BlobStore blobs;

 private:
  friend class ControlHandle;

  Controller(State state, Path state_folder, platform::Endpoint agents);

  // These methods run on the loop.
  Result<> load();
  void start_timers();
  void tick();
  void note_addresses();
  v1::ClusterStatus status();

  State state_;
  Sessions sessions_{state_};
  GatewaySync gateway_;
  ExperimentRegistry experiments_{state_.store()};
  WebhookNotifier webhooks_;
  Fetches fetches_;
  core::EngineMetrics engines_;
  core::LinkMonitor links_;
  core::MinuteMeans means_;
  platform::ChangeNotifier changes_;
  platform::Loop loop_;
};

}  // namespace sparkd::daemon
