#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include <grpcpp/channel.h>

#include "platform/files.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::cli {

// The controller's methods, for Client::call() and Client::stream().
using Api = v1::ClientService::Stub;

// A request that holds only a name.
template <typename Message = v1::WorkloadRef>
Message named(const std::string& name) {
  Message message;
  message.set_name(name);
  return message;
}

// A connection to the controller, which its copies share. Losing the controller is an error of kind kUnavailable. Every
// call blocks; any thread.
class Client {
 public:
  // Takes each message of a stream. Returning false ends the stream.
  template <typename Message>
  using Each = std::function<bool(const Message&)>;

  static Result<Client> connect(const Path& socket);
  static Result<Client> connect_over_ssh(const std::string& address);
  Result<Client> reconnect() const;
  // The socket's path, or the ssh:// address.
  const Path& socket() const { return socket_; }

  template <typename Request, typename Reply>
  Result<Reply> call(grpc::Status (Api::*method)(grpc::ClientContext*, const Request&, Reply*),
                     const std::type_identity_t<Request>& request = {},
                     std::chrono::seconds timeout = std::chrono::seconds(30)) const {
    grpc::ClientContext context;
    name_caller(context);
    context.set_deadline(std::chrono::system_clock::now() + timeout);
    Reply reply;
    TRY(check((*api_.*method)(&context, request, &reply)));
    return reply;
  }

  template <typename Request, typename Reply>
  Result<> stream(std::unique_ptr<grpc::ClientReader<Reply>> (Api::*method)(grpc::ClientContext*, const Request&),
                  const std::type_identity_t<Request>& request, const std::type_identity_t<Each<Reply>>& each,
                  const std::stop_token& stop = {}) const {
    grpc::ClientContext context;
    name_caller(context);
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    const auto reader = (*api_.*method)(&context, request);
    bool wanted = true;
    for (Reply reply; reader->Read(&reply);) {
      wanted = wanted && each(reply);
      if (!wanted) context.TryCancel();
    }
    const grpc::Status status = reader->Finish();
    return wanted ? check(status) : Result<>();
  }

  // Shorthands for the calls that many verbs make.
  Result<v1::ClusterStatus> status(std::chrono::seconds timeout = std::chrono::seconds(30)) const;
  Result<v1::GatewayStatus> gateway() const { return call(&Api::GetGateway); }
  Result<v1::IntentReply> stop(const std::string& name) const { return call(&Api::Stop, named(name)); }
  Result<v1::IntentReply> remove(const std::string& name) const { return call(&Api::Remove, named(name)); }
  Result<v1::History> history(const std::string& name) const { return call(&Api::GetHistory, named(name)); }
  Result<v1::Experiment> experiment(const std::string& name) const { return call(&Api::GetExperiment, named(name)); }
  Result<v1::ExperimentStatus> experiment_status(const std::string& name) const;
  Result<v1::TokenReply> create_token(uint32_t uses, uint32_t ttl_seconds) const;
  // The status comes at once, after each change, and a few times a second.
  Result<> watch(const Each<v1::ClusterStatus>& each) const;

  // Returns the content's digest.
  Result<std::string> put_blob(std::string_view content) const;
  // The keys of `contents` are the digests.
  Result<> put_blobs(const std::map<std::string, std::string>& contents) const;
  Result<std::string> get_blob(const std::string& digest) const;

  // Returns the command's exit status. `send_input` runs on a thread of its own, until its token is stopped.
  Result<int> exec(const v1::ExecRequest::Start& start,
                   const std::function<void(const Each<v1::ExecInput>&, const std::stop_token&)>& send_input,
                   const Each<v1::ExecOutput>& each) const;

 private:
  Client(Path socket, std::shared_ptr<platform::SocketName> name, const std::shared_ptr<grpc::Channel>& channel)
      : socket_(std::move(socket)), name_(std::move(name)), api_(v1::ClientService::NewStub(channel)) {}
  void name_caller(grpc::ClientContext& context) const;
  Result<> check(const grpc::Status& status) const;
  Result<> check(const v1::ClusterStatus& status) const;

  Path socket_;
  std::shared_ptr<platform::SocketName> name_;  // Keeps a short name for the socket alive. Null over SSH.
  std::shared_ptr<Api> api_;
};

}  // namespace sparkd::cli
