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
#include "platform/net.h"
#include "platform/state_folders.h"
#include "platform/version.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using Stub = v1::ClientService::Stub;

template <typename Message = v1::WorkloadRef>
Message named(const std::string& name) {
  Message reference;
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
      return fail("the controller is older than this client, and lacks this command",
                  fmt::format("upgrade sparkd on the head to {}", platform::version()), socket);
    if (status.error_code() == grpc::RESOURCE_EXHAUSTED)
      return bad_input("the request is larger than the limit of 4 MiB", "pass fewer or shorter values");
    return unavailable("the controller stopped answering: " + status.error_message(),
                       "check that it runs, then see `sparkd status`", socket);
  }

  template <typename Request, typename Reply>
  Result<Reply> call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*), const Request& request,
                     std::chrono::seconds patience = kPatience) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience);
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
  arguments.SetMaxReceiveMessageSize(-1);
  // The socket's file permissions are the authentication.
  auto stub = v1::ClientService::NewStub(
      grpc::CreateCustomChannel("unix:" + name->path, grpc::InsecureChannelCredentials(), arguments));
  return Client(std::make_shared<Connection>(Connection{socket, *std::move(name), std::move(stub)}));
}

Result<Client> Client::connect_over_ssh(const std::string& address) {
  const platform::Fd socket = TRY(dial_over_ssh(address));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  // SSH is the authentication. The channel closes its own copy of the descriptor.
  auto stub = v1::ClientService::NewStub(
      grpc::CreateCustomInsecureChannelFromFd("head", ::fcntl(socket.get(), F_DUPFD_CLOEXEC, 0), arguments));
  return Client(std::make_shared<Connection>(Connection{address, {}, std::move(stub)}));
}

Result<Client> Client::reconnect() const {
  return connection_->name.path.empty() ? connect_over_ssh(socket()) : connect(socket());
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

Result<> Client::put_blobs(const std::map<std::string, std::string>& contents) const {
  for (const auto& [digest, content] : contents) TRY(put_blob(content));
  return {};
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
Result<v1::ClusterStatus> Client::status_within(std::chrono::seconds patience) const {
  return connection_->call(&Stub::GetStatus, v1::Empty(), patience);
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

Result<v1::IntentReply> Client::rollback(const std::string& name, uint32_t revision) const {
  v1::RollbackRequest request;
  request.set_name(name);
  request.set_revision(revision);
  return connection_->call(&Stub::Rollback, request);
}
Result<v1::History> Client::history(const std::string& name) const {
  return connection_->call(&Stub::GetHistory, named(name));
}
Result<> Client::pull(const v1::PullRequest& request, const Each<v1::Work>& each) const {
  return connection_->stream(&Stub::Pull, request, each);
}
Result<> Client::take_stock(const v1::StockRequest& request, const Each<v1::Work>& each) const {
  return connection_->stream(&Stub::TakeStock, request, each);
}

Result<v1::ClusterSettings> Client::configure(const v1::Setting& setting) const {
  return connection_->call(&Stub::Configure, setting);
}
Result<v1::Secrets> Client::set_secret(const v1::Secret& secret) const {
  return connection_->call(&Stub::SetSecret, secret);
}
Result<v1::Secrets> Client::list_secrets() const {
  return connection_->call(&Stub::ListSecrets, v1::Empty());
}
Result<v1::Secrets> Client::remove_secret(const v1::Secret& secret) const {
  return connection_->call(&Stub::RemoveSecret, secret);
}
Result<v1::Explanation> Client::explain(const std::string& name) const {
  return connection_->call(&Stub::Explain, named(name));
}
Result<v1::NodeReply> Client::drain_node(const v1::NodeRequest& request) const {
  return connection_->call(&Stub::DrainNode, request);
}
Result<v1::NodeReply> Client::remove_node(const v1::NodeRequest& request) const {
  return connection_->call(&Stub::RemoveNode, request);
}
Result<v1::Webhooks> Client::add_webhook(const v1::Webhook& hook) const {
  return connection_->call(&Stub::AddWebhook, hook);
}
Result<v1::Webhooks> Client::remove_webhook(const v1::Webhook& hook) const {
  return connection_->call(&Stub::RemoveWebhook, hook);
}
Result<v1::Webhooks> Client::test_webhook(const v1::Webhook& hook) const {
  return connection_->call(&Stub::TestWebhook, hook);
}
Result<v1::IntentReply> Client::run_job(const v1::JobRequest& request) const {
  return connection_->call(&Stub::RunJob, request);
}
Result<v1::ExperimentStatus> Client::submit_experiment(const v1::Experiment& experiment) const {
  return connection_->call(&Stub::SubmitExperiment, experiment);
}
Result<v1::Experiment> Client::experiment(const std::string& name) const {
  return connection_->call(&Stub::GetExperiment, named(name));
}
Result<v1::Experiments> Client::list_experiments() const {
  return connection_->call(&Stub::ListExperiments, named(""));
}
Result<v1::ExperimentStatus> Client::experiment_status(const std::string& name) const {
  if (name.empty()) return bad_input("the name is empty", "`sparkd bench list` shows the names");
  return TRY(connection_->call(&Stub::ListExperiments, named(name))).experiments(0);
}
Result<v1::Empty> Client::steer_experiment(const std::string& name, v1::Experiment::Goal goal) const {
  auto request = named<v1::SteerRequest>(name);
  request.set_goal(goal);
  return connection_->call(&Stub::SteerExperiment, request);
}
Result<v1::Examination> Client::examine(const v1::ExamineRequest& request) const {
  return connection_->call(&Stub::Examine, request);
}
Result<v1::FabricSetup> Client::set_up_fabric(const v1::SetupRequest& request) const {
  return connection_->call(&Stub::SetUpFabric, request);
}
Result<> Client::test_links(const v1::LinksRequest& request, const Each<v1::LinkResult>& each) const {
  return connection_->stream(&Stub::TestLinks, request, each);
}
Result<v1::Empty> Client::cap_clock(const v1::ClockRequest& request) const {
  return connection_->call(&Stub::CapClock, request);
}
Result<v1::RunDiff> Client::diff(const v1::RunRequest& request) const {
  return connection_->call(&Stub::DiffRun, request);
}
Result<v1::Empty> Client::end_drain(const std::string& name) const {
  return connection_->call(&Stub::EndDrain, named(name));
}
Result<v1::Empty> Client::suspend_loading() const {
  return connection_->call(&Stub::SuspendLoading, v1::Empty());
}
Result<v1::GatewayStatus> Client::gateway() const {
  return connection_->call(&Stub::GetGateway, v1::Empty());
}
Result<v1::GatewayStatus> Client::set_alias(const v1::Alias& alias) const {
  return connection_->call(&Stub::SetAlias, alias);
}
Result<v1::GatewayStatus> Client::remove_alias(const std::string& name) const {
  return connection_->call(&Stub::RemoveAlias, named<v1::Alias>(name));
}
Result<v1::ApiKey> Client::create_key(const std::string& name) const {
  return connection_->call(&Stub::CreateKey, named<v1::ApiKey>(name));
}
Result<v1::GatewayStatus> Client::revoke_key(const std::string& name) const {
  return connection_->call(&Stub::RevokeKey, named<v1::ApiKey>(name));
}
Result<> Client::chat(const std::string& body, const Each<v1::Chunk>& each) const {
  v1::Chunk request;
  request.set_data(body);
  return connection_->stream(&Stub::Chat, request, each);
}
Result<v1::Differences> Client::differences() const {
  return connection_->call(&Stub::GetDifferences, v1::Empty());
}
Result<v1::Empty> Client::confirm_restore(const v1::Differences& differences) const {
  return connection_->call(&Stub::ConfirmRestore, differences);
}
Result<> Client::backup(const Each<v1::Chunk>& each) const {
  return connection_->stream(&Stub::Backup, v1::Empty(), each);
}
Result<> Client::hold_trial(const v1::TrialRequest& request, const Each<v1::WorkloadStatus>& each,
                            const std::stop_token& stop) const {
  return connection_->stream(&Stub::Try, request, each, stop);
}

Result<std::string> Client::get_blob(const std::string& digest) const {
  v1::BlobRef request;
  request.set_digest(digest);
  std::string content;
  const Each<v1::Chunk> add = [&](const v1::Chunk& chunk) {
    content += chunk.data();
    return true;
  };
  TRY(connection_->stream(&Stub::GetBlob, request, add));
  return content;
}

Result<int> Client::exec(const v1::ExecRequest::Start& start,
                         const std::function<void(const Each<v1::ExecInput>&, const std::stop_token&)>& type,
                         const Each<v1::ExecOutput>& each) const {
  grpc::ClientContext context;
  const auto stream = connection_->stub->Exec(&context);
  v1::ExecRequest first;
  *first.mutable_start() = start;
  stream->Write(first);
  std::jthread typist([&](const std::stop_token& stop) {
    type(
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
    if (output.data().empty()) typist.request_stop();
    if (!each(output)) context.TryCancel();
  }
  typist = {};
  TRY(connection_->check(stream->Finish()));
  return status;
}

}  // namespace sparkd::cli
