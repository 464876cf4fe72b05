#include <grpcpp/security/server_credentials.h>

#include "core/model/protocol.h"
#include "daemon/api/rpc.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/handlers/experiments.h"
#include "daemon/handlers/gateway.h"
#include "daemon/handlers/handlers.h"
#include "daemon/handlers/jobs.h"
#include "daemon/handlers/profiles.h"
#include "daemon/handlers/trials.h"
#include "daemon/store/backup.h"
#include "platform/version.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::daemon {
namespace {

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

// Defines a method with one request and one reply. The last argument gives its Result, and may use `context` and
// `request`.
#define UNARY(Method, Request, Reply, ...)                                                            \
  Status Method([[maybe_unused]] ServerContext* context, [[maybe_unused]] const v1::Request* request, \
                v1::Reply* reply) override {                                                          \
    return answer(__VA_ARGS__, reply);                                                                \
  }

class ClientApi final : public v1::ClientService::Service {
 public:
  ClientApi(Controller& controller, ClientServiceOptions options, platform::SocketName socket)
      : controller_(controller), options_(std::move(options)), socket_(std::move(socket)) {}

  UNARY(CreateToken, TokenRequest, TokenReply,
        caller(context).call(create_token, options_.authority, controller_.listen, *request))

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

  UNARY(PlanRun, RunRequest, PlanReply, plan_deployment(caller(context), *request))
  UNARY(DiffRun, RunRequest, RunDiff, diff_deployment(caller(context), *request))
  UNARY(Run, RunRequest, IntentReply, run_deployment(caller(context), controller_.blobs, *request))
  UNARY(Start, WorkloadRef, IntentReply, caller(context).change(start_deployment, request->name()))
  UNARY(Restart, WorkloadRef, IntentReply,
        caller(context).change(restart_deployment, request->name(), request->skip_drain()))
  UNARY(Stop, WorkloadRef, IntentReply, caller(context).change(stop_deployment, request->name(), request->skip_drain()))
  UNARY(Remove, WorkloadRef, IntentReply,
        caller(context).change(remove_deployment, request->name(), request->skip_drain()))
  Status SuspendLoading(ServerContext* context, const v1::Empty* /*request*/, v1::Empty* /*reply*/) override {
    caller(context).call(&State::suspend_loading);
    return Status::OK;
  }
  UNARY(Rollback, RollbackRequest, IntentReply,
        caller(context).change(roll_back_deployment, request->name(), request->revision()))

  UNARY(GetRequest, WorkloadRef, RunRequest, caller(context).call(request_of_deployment, request->name()))

  UNARY(SaveProfile, WorkloadRef, Profiles,
        caller(context).change(save_profile, controller_.experiments(), request->name()))
  UNARY(ListProfiles, Empty, Profiles, caller(context).call(list_profiles))
  UNARY(RemoveProfile, WorkloadRef, Profiles, caller(context).call(remove_profile, request->name()))
  UNARY(UseProfile, WorkloadRef, ProfileReply, caller(context).change(use_profile, request->name()))

  Status Try(ServerContext* context, const v1::TrialRequest* request,
             grpc::ServerWriter<v1::WorkloadStatus>* writer) override {
    return to_status(run_trial(caller(context), controller_.blobs, *request, writing_to(context, writer)));
  }

  Status Exec(ServerContext* context, grpc::ServerReaderWriter<v1::ExecOutput, v1::ExecRequest>* stream) override {
    v1::ExecRequest first;
    if (!stream->Read(&first)) return Status::CANCELLED;
    const auto read = [&] {
      v1::ExecRequest next;
      return stream->Read(&next) ? std::optional(next.input()) : std::nullopt;
    };
    return to_status(relay_exec(caller(context), first.start(),
                                {read, [&](const v1::ExecOutput& it) { return stream->Write(it); },
                                 [&] { return context->IsCancelled(); }, [&] { context->TryCancel(); }}));
  }

  UNARY(GetHistory, WorkloadRef, History, history_of(caller(context), controller_.folder, request->name()))
  Status GetBlob(ServerContext* /*context*/, const v1::BlobRef* request,
                 grpc::ServerWriter<v1::Chunk>* writer) override {
    return send_blob(controller_.blobs, request->digest(), writer);
  }

  Status Pull(ServerContext* context, const v1::PullRequest* request,
              grpc::ServerWriter<v1::ClusterProgress>* writer) override {
    return to_status(pull_assets(caller(context), controller_.fetches(), *request, writing_to(context, writer)));
  }
  Status MaintainAssets(ServerContext* context, const v1::MaintainAssetsRequest* request,
                        grpc::ServerWriter<v1::ClusterProgress>* writer) override {
    return to_status(maintain_assets(caller(context), *request, writing_to(context, writer)));
  }
  Status ArchiveModel(ServerContext* context, const v1::ArchiveModelRequest* request,
                      grpc::ServerWriter<v1::ClusterProgress>* writer) override {
    return to_status(archive_model(caller(context), *request, writing_to(context, writer)));
  }

  UNARY(SetSecret, Secret, Secrets, caller(context).call(set_secret, *request))
  UNARY(ListSecrets, Empty, Secrets, caller(context).call(list_secrets))
  UNARY(RemoveSecret, Secret, Secrets, caller(context).call(remove_secret, request->name(), request->force()))

  UNARY(Configure, Setting, ClusterSettings, caller(context).call(configure, *request))
  UNARY(ReadHub, HubRead, HubReply, read_hub(caller(context), *request))

  UNARY(Explain, WorkloadRef, Explanation, explain_deployment(caller(context), request->name()))
  UNARY(DrainNode, NodeRequest, NodeReply, caller(context).change(drain_node, *request))
  UNARY(RemoveNode, NodeRequest, NodeReply, caller(context).change(remove_node, controller_.sessions(), *request))
  Status UpgradeNode(ServerContext* context, const v1::UpgradeRequest* request, v1::Empty* /*reply*/) override {
    return to_status(upgrade_node(caller(context), *request, [&] { return context->IsCancelled(); }));
  }

  UNARY(RunJob, JobRequest, IntentReply, submit_job(caller(context), controller_.blobs, *request))

  UNARY(SubmitExperiment, Experiment, ExperimentStatus,
        submit_experiment(caller(context), controller_.blobs, controller_.experiments(), *request))
  UNARY(PlanOptimization, Experiment, Experiment,
        preview_optimization(caller(context), controller_.experiments(), *request))
  UNARY(GetExperiment, WorkloadRef, Experiment, controller_.experiments().call(get_experiment, request->name()))
  UNARY(ListExperiments, WorkloadRef, Experiments, controller_.experiments().call(list_experiments, request->name()))
  UNARY(SteerExperiment, SteerRequest, Empty, caller(context).change([&](State& state) {
    return steer_experiment(state, *controller_.experiments(), *request);
  }))

  UNARY(Examine, ExamineRequest, Examination, examine_cluster(caller(context), controller_.folder, *request))
  UNARY(SetUpFabric, SetupRequest, FabricSetup, set_up_fabric(caller(context), *request))
  Status TestLinks(ServerContext* context, const v1::LinksRequest* request,
                   grpc::ServerWriter<v1::LinkResult>* writer) override {
    return to_status(test_links(caller(context), controller_.links(), *request,
                                {writing_to(context, writer), [&] { return context->IsCancelled(); }}));
  }
  UNARY(CapClock, ClockRequest, Empty, caller(context).change(cap_clock, *request))

  UNARY(GetGateway, Empty, GatewayStatus, Result<v1::GatewayStatus>(controller_.gateway().call(&GatewaySync::status)))
  UNARY(SetAlias, Alias, GatewayStatus, caller(context).call(set_alias, controller_.gateway(), *request))
  UNARY(RemoveAlias, Alias, GatewayStatus, caller(context).call(remove_alias, controller_.gateway(), request->name()))
  UNARY(CreateKey, ApiKey, ApiKey, caller(context).call(create_key, controller_.gateway(), *request))
  UNARY(SetKey, ApiKey, GatewayStatus, caller(context).call(set_key, controller_.gateway(), *request))
  UNARY(RevokeKey, ApiKey, GatewayStatus, caller(context).call(revoke_key, controller_.gateway(), request->name()))
  UNARY(GetUsage, UsageQuery, UsageRows, report_usage(controller_.gateway(), controller_.folder, *request))
  Status Requests(ServerContext* context, const v1::RequestsQuery* request,
                  grpc::ServerWriter<v1::RequestEntries>* writer) override {
    const Result<> sent =
        stream_requests(controller_.gateway(), controller_.folder, *request, writing_to(context, writer));
    return context->IsCancelled() ? Status::CANCELLED : to_status(sent);
  }
  Status Chat(ServerContext* /*context*/, const v1::Chunk* request, grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(relay_chat(options_.chat, request->data(), std::bind_front(write_chunk, writer)));
  }

  UNARY(AddWebhook, Webhook, Webhooks, caller(context).call(add_webhook, controller_.webhooks(), *request))
  UNARY(RemoveWebhook, Webhook, Webhooks, caller(context).call(remove_webhook, controller_.webhooks(), request->name()))
  UNARY(TestWebhook, Webhook, Webhooks, test_webhook(caller(context), controller_.webhooks(), request->name()))

  Status Backup(ServerContext* /*context*/, const v1::Empty* /*request*/,
                grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(stream_backup(controller_.folder, std::bind_front(write_chunk, writer)));
  }
  Status GetDifferences(ServerContext* context, const v1::Empty* /*request*/, v1::Differences* reply) override {
    caller(context).await_nodes();
    *reply = caller(context).read(find_differences);
    return Status::OK;
  }
  UNARY(ConfirmRestore, Differences, Empty, caller(context).call(confirm_restore, *request))

  Status GetStatus(ServerContext* context, const v1::Empty* /*request*/, v1::ClusterStatus* reply) override {
    if (const Result<> fits = check_client(*context); !fits) return to_status(fits);
    *reply = caller(context).status();
    return Status::OK;
  }

  Status WatchStatus(ServerContext* context, const v1::Empty* /*request*/,
                     grpc::ServerWriter<v1::ClusterStatus>* writer) override {
    if (const Result<> fits = check_client(*context); !fits) return to_status(fits);
    for (uint64_t seen = 0; !context->IsCancelled();) {
      if (caller(context).await_change(seen) && !writer->Write(caller(context).status())) break;
    }
    return Status::CANCELLED;
  }

  Status Logs(ServerContext* context, const v1::LogsRequest* request,
              grpc::ServerWriter<v1::LogsReply>* writer) override {
    return to_status(stream_logs(caller(context), *request, writing_to(context, writer)));
  }

  Status Events(ServerContext* context, const v1::EventsRequest* request,
                grpc::ServerWriter<v1::EventsReply>* writer) override {
    const Result<> sent = stream_events(caller(context), controller_.folder, *request, writing_to(context, writer));
    return context->IsCancelled() ? Status::CANCELLED : to_status(sent);
  }

  UNARY(GetWebAccess, Empty, WebAccess, options_.web->access())
  UNARY(CreateLink, LinkRequest, WebAccess, options_.web->create_link(caller(context), *request))
  UNARY(ShareRegistries, BlobRef, Empty, options_.web->share_registries(caller(context), request->digest()))
  UNARY(ListSessions, Empty, ConsoleSessionList, options_.web->list_sessions())
  UNARY(RevokeSession, WorkloadRef, ConsoleSessionList, options_.web->revoke_session(caller(context), request->name()))

  UNARY(AddTuned, TunedFiles, Empty, add_tuned(caller(context), controller_.blobs, *request))
  UNARY(ListTuned, Empty, TunedFiles, caller(context).call(list_tuned))
  UNARY(RemoveTuned, TunedFiles, Empty, caller(context).call(remove_tuned, *request))

 private:
  // The caller says who it is. Whoever may open the socket is root on every node, so nothing rests on that.
  ControlHandle caller(const ServerContext* context) const {
    constexpr size_t kMaxBytes = 200;
    const auto found = context->client_metadata().find(core::kCallerMetadata);
    if (found == context->client_metadata().end()) return controller_.control().as("a client");
    return controller_.control().as({found->second.data(), std::min(found->second.size(), kMaxBytes)});
  }

  Controller& controller_;
  const ClientServiceOptions options_;
  const platform::SocketName socket_;  // The name must stay valid for as long as gRPC may use it.
};

#undef UNARY

}  // namespace

Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, ClientServiceOptions options,
                                                 const Path& socket) {
  platform::SocketName name = TRY(platform::short_socket_name(socket));
  grpc::ServerBuilder builder;
  // The socket's file permissions are the authentication.
  builder.AddListeningPort("unix:" + name.path, grpc::InsecureServerCredentials());
  auto service = std::make_unique<ClientApi>(controller, std::move(options), std::move(name));
  if (auto server = start_server(builder, std::move(service))) return server;
  return fail("cannot make the client socket", "check that the folder is writable", socket);
}

}  // namespace sparkd::daemon
