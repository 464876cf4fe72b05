#include "cli/connection/client.h"

#include <fcntl.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>

#include "cli/connection/ssh.h"
#include "core/model/fault.h"
#include "core/model/protocol.h"
#include "platform/net.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/version.h"

namespace sparkd::cli {

using namespace std::chrono_literals;

void Client::name_caller(grpc::ClientContext& context) const {
  static const std::string user = platform::environment_variable("SUDO_USER").value_or(platform::own_account().name);
  context.AddMetadata(core::kCallerMetadata, platform::environment_variable(core::kCallerVariable)
                                                 .value_or(name_ ? user : user + "@" + platform::host_name()));
}

Result<> Client::check(const grpc::Status& status) const {
  if (status.ok()) return {};
  if (const auto error = core::parse_error(status.error_details())) return Failure(*error);
  if (status.error_code() == grpc::UNIMPLEMENTED)
    return fail("the controller is older than this client, and lacks this command",
                fmt::format("upgrade sparkd on the head to {}", platform::version()), socket_);
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED)
    return bad_input("the request is larger than the limit of 4 MiB", "pass fewer or shorter values");
  return unavailable("the controller stopped answering: " + status.error_message(),
                     "check that it runs, then see `sparkd status`", socket_);
}

Result<> Client::check(const v1::ClusterStatus& status) const {
  if (status.version().empty() || status.client_protocol() == core::kClientProtocol) return {};
  return fail("this client cannot work with controller " + status.version(),
              fmt::format("upgrade sparkd on the head to {}", platform::version()), socket_);
}

Result<v1::ClusterStatus> Client::status(std::chrono::seconds timeout) const {
  v1::ClusterStatus status = TRY(call(&Api::GetStatus, {}, timeout));
  TRY(check(status));
  return status;
}

Result<> Client::watch(const Each<v1::ClusterStatus>& each) const {
  Result<> fits;
  TRY(stream(&Api::WatchStatus, {},
             [&](const v1::ClusterStatus& status) { return (fits = check(status)) && each(status); }));
  return fits;
}

Result<Client> Client::connect(const Path& socket) {
  Result<platform::SocketName> name = platform::short_socket_name(socket);
  if (!name || !platform::unix_socket_answers(name->path)) {
    if (errno == EACCES)
      return fail("this user may not talk to the controller",
                  "use sudo, or have the user admitted with `sudo sparkd init`", socket);
    return unavailable("no controller answers: " + std::generic_category().message(errno),
                       socket.parent_path().parent_path() == platform::kSystemRoot
                           ? "start it with `sudo sparkd init`"
                           : fmt::format("start it with `sparkd controller --state-dir {}`, or correct SPARKD_SOCKET",
                                         socket.parent_path().native()),
                       socket);
  }
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetUserAgentPrefix(core::kClientAgent);
  arguments.SetMaxReceiveMessageSize(-1);
  // The socket's file permissions are the authentication.
  const auto channel = grpc::CreateCustomChannel("unix:" + name->path, grpc::InsecureChannelCredentials(), arguments);
  return Client(socket, std::make_shared<platform::SocketName>(*std::move(name)), channel);
}

Result<Client> Client::connect_over_ssh(const std::string& address) {
  const platform::Fd socket = TRY(dial_over_ssh(address));
  grpc::ChannelArguments arguments;
  arguments.SetUserAgentPrefix(core::kClientAgent);
  arguments.SetMaxReceiveMessageSize(-1);
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  // SSH is the authentication. The channel closes its own copy of the descriptor.
  return Client(address, nullptr,
                grpc::CreateCustomInsecureChannelFromFd("head", ::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0), arguments));
}

Result<Client> Client::reconnect() const {
  return name_ ? connect(socket_) : connect_over_ssh(socket_);
}

Result<std::string> Client::put_blob(std::string_view content) const {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 300s);
  v1::BlobRef reply;
  const auto writer = api_->PutBlob(&context, &reply);
  v1::Chunk chunk;
  for (size_t at = 0; at < content.size(); at += platform::kMiB) {
    chunk.set_data(std::string(content.substr(at, platform::kMiB)));
    if (!writer->Write(chunk)) break;
  }
  writer->WritesDone();
  TRY(check(writer->Finish()));
  return reply.digest();
}

Result<> Client::put_blobs(const std::map<std::string, std::string>& contents) const {
  for (const auto& [digest, content] : contents) TRY(put_blob(content));
  return {};
}

Result<v1::ExperimentStatus> Client::experiment_status(const std::string& name) const {
  if (name.empty()) return bad_input("the name is empty", "`sparkd bench list` shows the names");
  return TRY(call(&Api::ListExperiments, named(name))).experiments(0);
}

Result<v1::TokenReply> Client::create_token(uint32_t uses, uint32_t ttl_seconds) const {
  v1::TokenRequest request;
  request.set_uses(uses);
  request.set_ttl_seconds(ttl_seconds);
  return call(&Api::CreateToken, request);
}

Result<std::string> Client::get_blob(const std::string& digest) const {
  v1::BlobRef request;
  request.set_digest(digest);
  std::string content;
  TRY(stream(&Api::GetBlob, request, [&](const v1::Chunk& chunk) {
    content += chunk.data();
    return true;
  }));
  return content;
}

Result<int> Client::exec(const v1::ExecRequest::Start& start,
                         const std::function<void(const Each<v1::ExecInput>&, const std::stop_token&)>& send_input,
                         const Each<v1::ExecOutput>& each) const {
  grpc::ClientContext context;
  const auto stream = api_->Exec(&context);
  v1::ExecRequest first;
  *first.mutable_start() = start;
  stream->Write(first);
  std::jthread input_thread([&](const std::stop_token& stop) {
    send_input(
        [&](const v1::ExecInput& input) {
          v1::ExecRequest request;
          *request.mutable_input() = input;
          return stream->Write(request);
        },
        stop);
    stream->WritesDone();
  });
  int status = 1;
  for (v1::ExecOutput output; stream->Read(&output);) {
    if (output.has_status()) status = output.status();
    if (output.data().empty()) input_thread.request_stop();
    if (!each(output)) context.TryCancel();
  }
  input_thread = {};
  TRY(check(stream->Finish()));
  return status;
}

}  // namespace sparkd::cli
