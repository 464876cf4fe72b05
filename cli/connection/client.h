#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

namespace sparkd::cli {

// ClientService, over the controller's socket. Losing the controller is an error of kind kUnavailable.
class Client {
 public:
  // False ends the stream.
  template <typename Message>
  using Each = std::function<bool(const Message&)>;

  static constexpr std::chrono::seconds kPatience{30};

  static Result<Client> connect(const Path& socket);
  static Result<Client> connect_over_ssh(const std::string& address);
  Result<Client> reconnect() const;
  // Or the ssh:// address.
  const Path& socket() const;

  Result<v1::TokenReply> create_token(const v1::TokenRequest& request) const;
  // Returns the digest.
  Result<std::string> put_blob(std::string_view content) const;
  // By their digests.
  Result<> put_blobs(const std::map<std::string, std::string>& contents) const;

  Result<v1::PlanReply> plan(const v1::RunRequest& request) const;
  Result<v1::RunDiff> diff(const v1::RunRequest& request) const;
  Result<v1::IntentReply> run(const v1::RunRequest& request) const;
  Result<v1::IntentReply> start(const std::string& name) const;
  Result<v1::IntentReply> restart(const std::string& name) const;
  Result<v1::IntentReply> stop(const std::string& name) const;
  Result<v1::IntentReply> remove(const std::string& name) const;
  Result<v1::Empty> end_drain(const std::string& name) const;
  Result<v1::Empty> suspend_loading() const;
  Result<v1::IntentReply> rollback(const std::string& name, uint32_t revision) const;
  Result<v1::History> history(const std::string& name) const;
  Result<std::string> get_blob(const std::string& digest) const;

  Result<> hold_trial(const v1::TrialRequest& request, const Each<v1::WorkloadStatus>& each,
                      const std::stop_token& stop) const;
  // Returns the command's status. `type` runs on a thread of its own, until its token is stopped.
  Result<int> exec(const v1::ExecRequest::Start& start,
                   const std::function<void(const Each<v1::ExecInput>&, const std::stop_token&)>& type,
                   const Each<v1::ExecOutput>& each) const;

  Result<> pull(const v1::PullRequest& request, const Each<v1::Work>& each) const;
  Result<> take_stock(const v1::StockRequest& request, const Each<v1::Work>& each) const;

  Result<v1::ClusterSettings> configure(const v1::Setting& setting) const;
  Result<v1::Secrets> set_secret(const v1::Secret& secret) const;
  Result<v1::Secrets> list_secrets() const;
  Result<v1::Secrets> remove_secret(const v1::Secret& secret) const;

  Result<v1::Explanation> explain(const std::string& name) const;
  Result<v1::NodeReply> drain_node(const v1::NodeRequest& request) const;
  Result<v1::NodeReply> remove_node(const v1::NodeRequest& request) const;
  Result<v1::Webhooks> add_webhook(const v1::Webhook& hook) const;
  Result<v1::Webhooks> remove_webhook(const v1::Webhook& hook) const;
  Result<v1::Webhooks> test_webhook(const v1::Webhook& hook) const;

  Result<v1::IntentReply> run_job(const v1::JobRequest& request) const;
  Result<v1::ExperimentStatus> submit_experiment(const v1::Experiment& experiment) const;
  Result<v1::Experiment> experiment(const std::string& name) const;
  Result<v1::Experiments> list_experiments() const;
  Result<v1::ExperimentStatus> experiment_status(const std::string& name) const;
  Result<v1::Empty> steer_experiment(const std::string& name, v1::Experiment::Goal goal) const;
  Result<v1::Examination> examine(const v1::ExamineRequest& request) const;
  Result<v1::FabricSetup> set_up_fabric(const v1::SetupRequest& request) const;
  Result<> test_links(const v1::LinksRequest& request, const Each<v1::LinkResult>& each) const;
  Result<v1::Empty> cap_clock(const v1::ClockRequest& request) const;

  Result<v1::GatewayStatus> gateway() const;
  Result<v1::GatewayStatus> set_alias(const v1::Alias& alias) const;
  Result<v1::GatewayStatus> remove_alias(const std::string& name) const;
  Result<v1::ApiKey> create_key(const std::string& name) const;
  Result<v1::GatewayStatus> revoke_key(const std::string& name) const;
  Result<> chat(const std::string& body, const Each<v1::Chunk>& each) const;

  Result<> backup(const Each<v1::Chunk>& each) const;
  Result<v1::Differences> differences() const;
  Result<v1::Empty> confirm_restore(const v1::Differences& differences) const;

  Result<v1::ClusterStatus> status() const { return status_within(kPatience); }
  Result<v1::ClusterStatus> status_within(std::chrono::seconds patience) const;
  // At once, after each change, and a few times a second.
  Result<> watch(const Each<v1::ClusterStatus>& each) const;
  Result<> logs(const v1::LogsRequest& request, const Each<v1::LogsReply>& each,
                const std::stop_token& stop = {}) const;
  Result<> events(const v1::EventsRequest& request, const Each<v1::EventsReply>& each) const;
  Result<v1::WebAccess> web_access() const;

  Result<v1::Empty> add_tuned(const v1::TunedFiles& files) const;
  Result<v1::TunedFiles> list_tuned() const;
  Result<v1::Empty> remove_tuned(const v1::TunedFiles& files) const;

 private:
  struct Connection;
  explicit Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace sparkd::cli
