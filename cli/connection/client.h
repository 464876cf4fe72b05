#pragma once

#include <functional>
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

  static Result<Client> connect(const Path& socket);
  const Path& socket() const;

  Result<v1::TokenReply> create_token(const v1::TokenRequest& request) const;
  // Returns the digest.
  Result<std::string> put_blob(std::string_view content) const;

  Result<v1::PlanReply> plan(const v1::RunRequest& request) const;
  Result<v1::IntentReply> run(const v1::RunRequest& request) const;
  Result<v1::IntentReply> start(const std::string& name) const;
  Result<v1::IntentReply> restart(const std::string& name) const;
  Result<v1::IntentReply> stop(const std::string& name) const;
  Result<v1::IntentReply> remove(const std::string& name) const;

  Result<v1::ClusterStatus> status() const;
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
