#include "cli/connection/client.h"

#include <cerrno>
#include <system_error>

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "core/fault.h"
#include "platform/net.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using Stub = v1::ClientService::Stub;

v1::WorkloadRef named(const std::string& name) {
  v1::WorkloadRef reference;
  reference.set_name(name);
  return reference;
}

}  // namespace

struct Client::Connection {
  Path socket;
  platform::SocketName name;
  std::unique_ptr<Stub> stub;

  Result<> check(const grpc::Status& status) const {
    if (status.ok()) return {};
    if (const auto error = core::parse_error(status.error_details())) return Failure(*error);
    if (status.error_code() == grpc::UNIMPLEMENTED)
      return fail("the controller is older than this client", "upgrade and restart it", socket);
    if (status.error_code() == grpc::RESOURCE_EXHAUSTED)
      return bad_input("the request is larger than the limit of 4 MiB", "pass fewer or shorter values");
    return unavailable("the controller stopped answering: " + status.error_message(),
                       "check that it runs, then see `sparkd status`", socket);
  }

  template <typename Request, typename Reply>
  Result<Reply> call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                     const Request& request) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + 30s);
    Reply reply;
    TRY(check((*stub.*method)(&context, request, &reply)));
    return reply;
  }

  template <typename Request, typename Reply>
  Result<> stream(std::unique_ptr<grpc::ClientReader<Reply>> (Stub::*method)(grpc::ClientContext*, const Request&),
                  const Request& request, const Each<Reply>& each, const std::stop_token& stop = {}) const {
    grpc::ClientContext context;
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    const auto reader = (*stub.*method)(&context, request);
    bool wanted = true;
    for (Reply reply; reader->Read(&reply);) {
      wanted = wanted && each(reply);
      if (!wanted) context.TryCancel();
    }
    const grpc::Status status = reader->Finish();
    return wanted ? check(status) : Result<>();
  }
};

Result<Client> Client::connect(const Path& socket) {
  Result<platform::SocketName> name = platform::short_socket_name(socket);
  if (!name || !platform::unix_socket_answers(name->path)) {
    if (errno == EACCES)
      return fail("this user may not talk to the controller", "use sudo, or run as the controller's user", socket);
    return unavailable("no controller answers: " + std::generic_category().message(errno),
                       fmt::format("start it with `sparkd controller --state-dir {}`, or correct SPARKD_SOCKET",
                                   socket.parent_path().native()),
                       socket);
  }
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(-1);
  // The socket's file permissions are the authentication.
  auto stub = v1::ClientService::NewStub(
      grpc::CreateCustomChannel("unix:" + name->path, grpc::InsecureChannelCredentials(), arguments));
  return Client(std::make_shared<Connection>(Connection{socket, *std::move(name), std::move(stub)}));
}

const Path& Client::socket() const {
  return connection_->socket;
}

Result<std::string> Client::put_blob(std::string_view content) const {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 300s);
  v1::BlobRef reply;
  const auto writer = connection_->stub->PutBlob(&context, &reply);
  v1::Chunk chunk;
  for (size_t at = 0; at < content.size(); at += platform::kMiB) {
    chunk.set_data(std::string(content.substr(at, platform::kMiB)));
    if (!writer->Write(chunk)) break;
  }
  writer->WritesDone();
  TRY(connection_->check(writer->Finish()));
  return reply.digest();
}

Result<v1::TokenReply> Client::create_token(const v1::TokenRequest& request) const {
  return connection_->call(&Stub::CreateToken, request);
}
Result<v1::PlanReply> Client::plan(const v1::RunRequest& request) const {
  return connection_->call(&Stub::PlanRun, request);
}
Result<v1::IntentReply> Client::run(const v1::RunRequest& request) const {
  return connection_->call(&Stub::Run, request);
}
Result<v1::IntentReply> Client::start(const std::string& name) const {
  return connection_->call(&Stub::Start, named(name));
}
Result<v1::IntentReply> Client::restart(const std::string& name) const {
  return connection_->call(&Stub::Restart, named(name));
}
Result<v1::IntentReply> Client::stop(const std::string& name) const {
  return connection_->call(&Stub::Stop, named(name));
}
Result<v1::IntentReply> Client::remove(const std::string& name) const {
  return connection_->call(&Stub::Remove, named(name));
}
Result<v1::ClusterStatus> Client::status() const {
  return connection_->call(&Stub::GetStatus, v1::Empty());
}
Result<v1::WebAccess> Client::web_access() const {
  return connection_->call(&Stub::GetWebAccess, v1::Empty());
}
Result<v1::Empty> Client::add_tuned(const v1::TunedFiles& files) const {
  return connection_->call(&Stub::AddTuned, files);
}
Result<v1::TunedFiles> Client::list_tuned() const {
  return connection_->call(&Stub::ListTuned, v1::Empty());
}
Result<v1::Empty> Client::remove_tuned(const v1::TunedFiles& files) const {
  return connection_->call(&Stub::RemoveTuned, files);
}

Result<> Client::watch(const Each<v1::ClusterStatus>& each) const {
  return connection_->stream(&Stub::WatchStatus, v1::Empty(), each);
}

Result<> Client::logs(const v1::LogsRequest& request, const Each<v1::LogsReply>& each,
                      const std::stop_token& stop) const {
  return connection_->stream(&Stub::Logs, request, each, stop);
}

Result<> Client::events(const v1::EventsRequest& request, const Each<v1::EventsReply>& each) const {
  return connection_->stream(&Stub::Events, request, each);
}

}  // namespace sparkd::cli
