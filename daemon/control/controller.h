#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/assets/fetch_scope.h"
#include "core/health/engine_board.h"
#include "core/health/link_monitor.h"
#include "daemon/control/experiment_registry.h"
#include "daemon/control/gateway_sync.h"
#include "daemon/control/sessions.h"
#include "daemon/control/state.h"
#include "daemon/control/webhook_notifier.h"
#include "daemon/handlers/enrollment.h"
#include "platform/blob_store.h"
#include "platform/change_notifier.h"
#include "platform/channel.h"
#include "platform/loop.h"
#include "platform/net.h"
#include "platform/tls.h"
#include "sparkd/v1/client.pb.h"

namespace sparkd::daemon {

// A call that an agent has yet to finish answering.
struct OpenCall {
  explicit OpenCall(std::string node_id) : node(std::move(node_id)) {}

  const std::string node;
  platform::Channel<v1::CallReply> replies{4};
  platform::Channel<v1::ExecInput> inputs{4};
};

// What a branch stood for when a node first asked.
struct AgreedCommit {
  std::string node;
  std::string commit;
};

// What the controller's servers share.
struct Controller {
  Controller(State loaded, platform::Credentials ca, const Path& state_folder, platform::Endpoint agents,
             std::chrono::seconds certificate_lifetime = kCertificateLifetime, core::GatewayConfig directory = {});
  ~Controller() { loop.stop(); }

  // For the loop alone.
  State state;
  Sessions sessions{state};
  std::map<std::string, std::shared_ptr<OpenCall>> calls;
  core::Pulls pulls;
  std::map<std::pair<std::string, std::string>, AgreedCommit> agreed_commits;  // By errand and model.
  Registry experiments{state.store()};
  Notifier notifier;
  core::EngineBoard engines;
  core::LinkMonitor links;
  GatewaySync desk;
  Result<v1::WebAccess> web_access;
  v1::ClusterStatus status();
  // Ends the node's open calls with an error.
  void abandon_calls(const std::string& node);
  void attend_to_gateway();
  void note_addresses();

  // A node must not count as offline only because the controller has just started. Not for the loop's thread.
  void await_nodes();

  // For any thread.
  const Path folder;
  const Authority authority;
  const platform::Endpoint listen;
  const platform::BlobStore blobs;
  std::mutex link_test;  // Held while one runs.
  platform::ChangeNotifier changes;
  platform::Loop loop;
};

}  // namespace sparkd::daemon
