#include <algorithm>

#include <grpcpp/security/server_credentials.h>

#include "core/model/protocol.h"
#include "daemon/api/rpc.h"
#include "daemon/handlers/assets.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/doctor.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/handlers/exec.h"
#include "daemon/handlers/experiments.h"
#include "daemon/handlers/fabric.h"
#include "daemon/handlers/gateway.h"
#include "daemon/handlers/history.h"
#include "daemon/handlers/jobs.h"
#include "daemon/handlers/logs.h"
#include "daemon/handlers/nodes.h"
#include "daemon/handlers/restore.h"
#include "daemon/handlers/secrets.h"
#include "daemon/handlers/settings.h"
#include "daemon/handlers/trials.h"
#include "daemon/handlers/tuned.h"
#include "daemon/handlers/webhooks.h"
#include "daemon/store/backup.h"
#include "platform/version.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using grpc::ServerContext;
using grpc::Status;

// Returns a function that writes a message to the client, and that returns false once the client has gone. An empty
// message is not sent, and only checks for that.
template <typename Message>
auto writing_to(ServerContext* context, grpc::ServerWriter<Message>* writer) {
  return [=](const Message& message) {
    return !context->IsCancelled() && (message.ByteSizeLong() == 0 || writer->Write(message));
  };
}

// A client of another protocol would misread the status, which every verb that waits or reports depends on.
Result<> check_client(const ServerContext& context) {
  const auto agent = context.client_metadata().find("user-agent");
  if (agent != context.client_metadata().end() && agent->second.starts_with(core::kClientAgent)) return {};
  return fail("this client cannot work with controller " + platform::version(),
              "install the same version of sparkd here and on the head");
}

class ClientApi final : public v1::ClientService::Service {
 public:
  ClientApi(Controller& controller, ClientServiceOptions options)
      : controller_(controller), options_(std::move(options)) {}

  Status CreateToken(ServerContext* /*context*/, const v1::TokenRequest* request, v1::TokenReply* reply) override {
    return answer(control_.call(create_token, options_.authority, controller_.listen, *request), reply);
  }

  Status PutBlob(ServerContext* context, grpc::ServerReader<v1::Chunk>* reader, v1::BlobRef* reply) override {
    std::string content;
    for (v1::Chunk chunk; reader->Read(&chunk);) {
      content += chunk.data();
      if (content.size() > platform::BlobStore::kMaxBlobBytes) {
        return to_status(
            bad_input("the file is larger than the limit of 256 MiB", "mount large files with -v").value());
      }
    }
    if (context->IsCancelled()) return Status::CANCELLED;
    return to_status(controller_.blobs.put(content).map([&](const std::string& digest) { reply->set_digest(digest); }));
  }

  Status PlanRun(ServerContext* /*context*/, const v1::RunRequest* request, v1::PlanReply* reply) override {
    return answer(plan_deployment(control_, *request), reply);
  }
  Status DiffRun(ServerContext* /*context*/, const v1::RunRequest* request, v1::RunDiff* reply) override {
    return answer(diff_deployment(control_, *request), reply);
  }
  Status Run(ServerContext* /*context*/, const v1::RunRequest* request, v1::IntentReply* reply) override {
    return answer(run_deployment(control_, controller_.blobs, *request), reply);
  }
  Status Start(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(control_.change(start_deployment, request->name()), reply);
  }
  Status Restart(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(control_.change(restart_deployment, request->name(), request->skip_drain()), reply);
  }
  Status Stop(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(control_.change(stop_deployment, request->name(), request->skip_drain()), reply);
  }
  Status Remove(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(control_.change(remove_deployment, request->name(), request->skip_drain()), reply);
  }
  Status SuspendLoading(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Empty* /*reply*/) override {
    control_.call(&State::suspend_loading);
    return Status::OK;
  }
  Status Rollback(ServerContext* /*context*/, const v1::RollbackRequest* request, v1::IntentReply* reply) override {
    return answer(control_.change(roll_back_deployment, request->name(), request->revision()), reply);
  }

  Status Try(ServerContext* context, const v1::TrialRequest* request,
             grpc::ServerWriter<v1::WorkloadStatus>* writer) override {
    return to_status(run_trial(control_, controller_.blobs, *request, writing_to(context, writer)));
  }

  Status Exec(ServerContext* context, grpc::ServerReaderWriter<v1::ExecOutput, v1::ExecRequest>* stream) override {
    v1::ExecRequest first;
    if (!stream->Read(&first)) return Status::CANCELLED;
    const auto read = [&] {
      v1::ExecRequest next;
      return stream->Read(&next) ? std::optional(next.input()) : std::nullopt;
    };
    return to_status(relay_exec(control_, first.start(),
                                {read, [&](const v1::ExecOutput& it) { return stream->Write(it); },
                                 [&] { return context->IsCancelled(); }, [&] { context->TryCancel(); }}));
  }

  Status GetHistory(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::History* reply) override {
    return answer(control_.call(history_of, request->name()), reply);
  }
  Status GetBlob(ServerContext* /*context*/, const v1::BlobRef* request,
                 grpc::ServerWriter<v1::Chunk>* writer) override {
    return send_blob(controller_.blobs, request->digest(), writer);
  }

  Status Pull(ServerContext* context, const v1::PullRequest* request, grpc::ServerWriter<v1::Work>* writer) override {
    return to_status(pull_assets(control_, controller_.fetches(), *request, writing_to(context, writer)));
  }
  Status MaintainAssets(ServerContext* context, const v1::MaintainAssetsRequest* request,
                        grpc::ServerWriter<v1::Work>* writer) override {
    return to_status(maintain_assets(control_, *request, writing_to(context, writer)));
  }

  Status SetSecret(ServerContext* /*context*/, const v1::Secret* request, v1::Secrets* reply) override {
    return answer(control_.call(set_secret, *request), reply);
  }
  Status ListSecrets(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Secrets* reply) override {
    return answer(control_.call(list_secrets), reply);
  }
  Status RemoveSecret(ServerContext* /*context*/, const v1::Secret* request, v1::Secrets* reply) override {
    return answer(control_.call(remove_secret, request->name(), request->force()), reply);
  }

  Status Configure(ServerContext* /*context*/, const v1::Setting* request, v1::ClusterSettings* reply) override {
    return answer(control_.call(configure, *request), reply);
  }

  Status Explain(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Explanation* reply) override {
    return answer(explain_deployment(control_, request->name()), reply);
  }
  Status DrainNode(ServerContext* /*context*/, const v1::NodeRequest* request, v1::NodeReply* reply) override {
    return answer(control_.change(drain_node, *request), reply);
  }
  Status RemoveNode(ServerContext* /*context*/, const v1::NodeRequest* request, v1::NodeReply* reply) override {
    return answer(control_.change(remove_node, controller_.sessions(), *request), reply);
  }

  Status RunJob(ServerContext* /*context*/, const v1::JobRequest* request, v1::IntentReply* reply) override {
    return answer(submit_job(control_, controller_.blobs, *request), reply);
  }

  Status SubmitExperiment(ServerContext* /*context*/, const v1::Experiment* request,
                          v1::ExperimentStatus* reply) override {
    return answer(submit_experiment(control_, controller_.blobs, controller_.experiments(), *request), reply);
  }
  Status GetExperiment(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Experiment* reply) override {
    return answer(controller_.experiments().call(get_experiment, request->name()), reply);
  }
  Status ListExperiments(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Experiments* reply) override {
    return answer(controller_.experiments().call(list_experiments, request->name()), reply);
  }
  Status SteerExperiment(ServerContext* /*context*/, const v1::SteerRequest* request, v1::Empty* /*reply*/) override {
    return to_status(
        control_.change([&](State& /*state*/) { return steer_experiment(*controller_.experiments(), *request); }));
  }

  Status Examine(ServerContext* /*context*/, const v1::ExamineRequest* request, v1::Examination* reply) override {
    return answer(examine_cluster(control_, controller_.folder, *request), reply);
  }
  Status SetUpFabric(ServerContext* /*context*/, const v1::SetupRequest* request, v1::FabricSetup* reply) override {
    return answer(set_up_fabric(control_, *request), reply);
  }
  Status TestLinks(ServerContext* context, const v1::LinksRequest* request,
                   grpc::ServerWriter<v1::LinkResult>* writer) override {
    return to_status(test_links(control_, controller_.links(), *request,
                                {writing_to(context, writer), [&] { return context->IsCancelled(); }}));
  }
  Status CapClock(ServerContext* /*context*/, const v1::ClockRequest* request, v1::Empty* /*reply*/) override {
    return to_status(control_.change(cap_clock, *request));
  }

  Status GetGateway(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::GatewayStatus* reply) override {
    *reply = controller_.gateway().call(&GatewaySync::status);
    return Status::OK;
  }
  Status SetAlias(ServerContext* /*context*/, const v1::Alias* request, v1::GatewayStatus* reply) override {
    return answer(control_.call(set_alias, controller_.gateway(), *request), reply);
  }
  Status RemoveAlias(ServerContext* /*context*/, const v1::Alias* request, v1::GatewayStatus* reply) override {
    return answer(control_.call(remove_alias, controller_.gateway(), request->name()), reply);
  }
  Status CreateKey(ServerContext* /*context*/, const v1::ApiKey* request, v1::ApiKey* reply) override {
    return answer(control_.call(create_key, controller_.gateway(), request->name()), reply);
  }
  Status RevokeKey(ServerContext* /*context*/, const v1::ApiKey* request, v1::GatewayStatus* reply) override {
    return answer(control_.call(revoke_key, controller_.gateway(), request->name()), reply);
  }
  Status Chat(ServerContext* /*context*/, const v1::Chunk* request, grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(relay_chat(options_.chat, request->data(), std::bind_front(write_chunk, writer)));
  }

  Status AddWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(control_.call(add_webhook, controller_.webhooks(), *request), reply);
  }
  Status RemoveWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(control_.call(remove_webhook, controller_.webhooks(), request->name()), reply);
  }
  Status TestWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(test_webhook(control_, controller_.webhooks(), request->name()), reply);
  }

  Status Backup(ServerContext* /*context*/, const v1::Empty* /*request*/,
                grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(stream_backup(controller_.folder, std::bind_front(write_chunk, writer)));
  }
  Status GetDifferences(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Differences* reply) override {
    control_.await_nodes();
    *reply = control_.read(find_differences);
    return Status::OK;
  }
  Status ConfirmRestore(ServerContext* /*context*/, const v1::Differences* request, v1::Empty* /*reply*/) override {
    return to_status(control_.call(confirm_restore, *request));
  }

  Status GetStatus(ServerContext* context, const v1::Empty* /*request*/, v1::ClusterStatus* reply) override {
    if (const Result<> fits = check_client(*context); !fits) return to_status(fits);
    *reply = control_.status();
    return Status::OK;
  }

  Status WatchStatus(ServerContext* context, const v1::Empty* /*request*/,
                     grpc::ServerWriter<v1::ClusterStatus>* writer) override {
    if (const Result<> fits = check_client(*context); !fits) return to_status(fits);
    for (uint64_t seen = 0; !context->IsCancelled();) {
      if (control_.await_change(seen) && !writer->Write(control_.status())) break;
    }
    return Status::CANCELLED;
  }

  Status Logs(ServerContext* context, const v1::LogsRequest* request,
              grpc::ServerWriter<v1::LogsReply>* writer) override {
    return to_status(stream_logs(control_, *request, writing_to(context, writer)));
  }

  Status Events(ServerContext* context, const v1::EventsRequest* request,
                grpc::ServerWriter<v1::EventsReply>* writer) override {
    const Result<> sent = stream_events(control_, controller_.folder, *request, writing_to(context, writer));
    return context->IsCancelled() ? Status::CANCELLED : to_status(sent);
  }

  Status GetWebAccess(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::WebAccess* reply) override {
    return answer(options_.web_access(), reply);
  }

  Status AddTuned(ServerContext* /*context*/, const v1::TunedFiles* request, v1::Empty* /*reply*/) override {
    return to_status(add_tuned(control_, controller_.blobs, *request));
  }
  Status ListTuned(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::TunedFiles* reply) override {
    return answer(control_.call(list_tuned), reply);
  }
  Status RemoveTuned(ServerContext* /*context*/, const v1::TunedFiles* request, v1::Empty* /*reply*/) override {
    return to_status(control_.call(remove_tuned, *request));
  }

 private:
  Controller& controller_;
  const ControlHandle control_ = controller_.control();
  const ClientServiceOptions options_;
};

// Keeps the socket's name valid for as long as gRPC may use it.
struct SocketServer final : RpcServer {
  SocketServer(platform::SocketName socket, Controller& controller, ClientServiceOptions options)
      : name(std::move(socket)), server(controller, std::move(options)) {}

  platform::SocketName name;
  ServiceServer<ClientApi> server;
};

}  // namespace

Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, ClientServiceOptions options,
                                                 const Path& socket) {
  platform::SocketName name = TRY(platform::short_socket_name(socket));
  grpc::ServerBuilder builder;
  // The socket's file permissions are the authentication.
  builder.AddListeningPort("unix:" + name.path, grpc::InsecureServerCredentials());
  auto server = std::make_unique<SocketServer>(std::move(name), controller, std::move(options));
  if (!server->server.start(builder))
    return fail("cannot make the client socket", "check that the folder is writable", socket);
  return server;
}

}  // namespace sparkd::daemon
