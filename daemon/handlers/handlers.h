#pragma once

#include <functional>

#include "core/doctor/doctor.h"
#include "core/health/link_monitor.h"
#include "daemon/control/fetches.h"
#include "daemon/control/sessions.h"
#include "daemon/control/webhook_notifier.h"
#include "daemon/handlers/fan_out.h"
#include "platform/blob_store.h"

// The handlers that only the client service calls. A handler that takes a ControlHandle blocks, so the loop must not
// call it. All others run on the loop.
namespace sparkd::daemon {

// Fetches a recipe's image and model, or one model, onto the nodes. A failure on one node goes to the sink, and is no
// error of the handler.
Result<> pull_assets(const ControlHandle& control, OnLoop<Fetches> fetches, const v1::PullRequest& request,
                     const ProgressSink& sink);
// Copies an asset that some node has to the nodes with these ids.
v1::ClusterProgress copy_to_nodes(const ControlHandle& control, OnLoop<Fetches> fetches, const v1::Asset& asset,
                                  const core::Strings& nodes, const ProgressSink& sink);
// Lists, verifies, removes or prunes the nodes' models and images. A failure on one node goes to the sink here too.
Result<> maintain_assets(const ControlHandle& control, const v1::MaintainAssetsRequest& request,
                         const ProgressSink& sink);
// Fails if a running rank on one of the nodes, which are given by id, needs the model.
Result<> check_removable(const ControlHandle& control, const std::string& model, const core::Strings& nodes);
// Moves a model from the nodes' caches to a folder. A failure on one node goes to the sink, and ends the work.
Result<> archive_model(const ControlHandle& control, const v1::ArchiveModelRequest& request, const ProgressSink& sink);

// Asks all online nodes for a checkup at once, and waits for none longer than three seconds.
core::DoctorInput gather_checkups(const ControlHandle& control);
Result<v1::Examination> examine_cluster(const ControlHandle& control, const Path& state_folder,
                                        const v1::ExamineRequest& request);

// The client's end of a command that `exec` or `shell` runs.
struct ExecPeer {
  std::function<std::optional<v1::ExecInput>()> read;  // Returns nothing once the client is gone or done.
  std::function<bool(const v1::ExecOutput&)> write;
  std::function<bool()> gone;
  std::function<void()> cancel;  // Makes `read` return.
};
// Relays between the client and the rank's agent until the command has ended.
Result<> relay_exec(const ControlHandle& control, const v1::ExecRequest::Start& start, const ExecPeer& peer);

Result<v1::FabricSetup> set_up_fabric(const ControlHandle& control, const v1::SetupRequest& request);
// Applies the files on all their nodes, or else on none. `before` is what the nodes reported beforehand.
Result<> apply_netplan(const ControlHandle& control, const std::vector<v1::FabricSetup::NodeFile>& files,
                       const core::DoctorInput& before);
// The client's end of a test of the links.
struct LinkSink {
  std::function<bool(const v1::LinkResult&)> write;
  std::function<bool()> cancelled;
};
// Tests one link after another, and stores each result with the node that sent.
Result<> test_links(const ControlHandle& control, OnLoop<core::LinkMonitor> links, const v1::LinksRequest& request,
                    const LinkSink& sink);

// Lists a deployment's revisions.
Result<v1::History> history_of(const ControlHandle& control, const Path& state_folder, const std::string& name);

// Merges the ranks' logs by time, with secrets masked. `write` is also called with empty replies, several times a
// second, and ends the stream by returning false.
Result<> stream_logs(const ControlHandle& control, const v1::LogsRequest& request,
                     const std::function<bool(const v1::LogsReply&)>& write);
// Sends the stored events and, if the request follows, each new one. `write` is as above.
Result<> stream_events(const ControlHandle& control, const Path& state_folder, const v1::EventsRequest& request,
                       const std::function<bool(const v1::EventsReply&)>& write);

// Moves the node's deployments away. Without `force`, nothing changes if one of them cannot be moved.
Result<v1::NodeReply> drain_node(State& state, const v1::NodeRequest& request);
Result<v1::NodeReply> remove_node(State& state, Sessions& sessions, const v1::NodeRequest& request);
Result<> cap_clock(State& state, const v1::ClockRequest& request);
// Has the node install the package, and waits until it is online with the package's version.
Result<> upgrade_node(const ControlHandle& control, const v1::UpgradeRequest& request,
                      const std::function<bool()>& cancelled);

// Lists how the restored state differs from what the nodes run.
v1::Differences find_differences(const core::Cluster& cluster);
// Ends the hold that follows a restore, unless the differences are no longer those that the user has seen.
Result<> confirm_restore(State& state, const v1::Differences& seen);

// Each of these three returns all the secrets, without their values.
Result<v1::Secrets> list_secrets(State& state);
Result<v1::Secrets> set_secret(State& state, v1::Secret secret);
Result<v1::Secrets> remove_secret(State& state, const std::string& name, bool force);

// Sets one of the cluster's settings.
Result<v1::ClusterSettings> configure(State& state, const v1::Setting& setting);

Result<v1::HubReply> read_hub(const ControlHandle& control, const v1::HubRead& request);

// Checks tuned MoE files that have been uploaded, and adds them to the cluster's.
Result<> add_tuned(const ControlHandle& control, const platform::BlobStore& blobs, const v1::TunedFiles& request);
Result<v1::TunedFiles> list_tuned(State& state);
Result<> remove_tuned(State& state, const v1::TunedFiles& request);

// Each of these three returns the webhooks as they are afterwards. A test sends an event and waits for the reply.
Result<v1::Webhooks> add_webhook(State& state, WebhookNotifier& notifier, const v1::Webhook& request);
Result<v1::Webhooks> remove_webhook(State& state, WebhookNotifier& notifier, const std::string& name);
Result<v1::Webhooks> test_webhook(const ControlHandle& control, OnLoop<WebhookNotifier> notifier,
                                  const std::string& name);

}  // namespace sparkd::daemon
