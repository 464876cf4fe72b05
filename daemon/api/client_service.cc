#include <algorithm>

#include <grpcpp/security/server_credentials.h>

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
#include "daemon/handlers/intents.h"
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
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using grpc::ServerContext;
using grpc::Status;

class ClientApi final : public v1::ClientService::Service {
 public:
  explicit ClientApi(Controller& controller) : controller_(controller) {}

  Status CreateToken(ServerContext* /*context*/, const v1::TokenRequest* request, v1::TokenReply* reply) override {
    return answer(controller_.loop.call(
                      [&] { return create_token(store(), controller_.authority, controller_.listen, *request); }),
                  reply);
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
    return answer(plan_deployment(controller_, *request), reply);
  }
  Status DiffRun(ServerContext* /*context*/, const v1::RunRequest* request, v1::RunDiff* reply) override {
    return answer(diff_deployment(controller_, *request), reply);
  }
  Status Run(ServerContext* /*context*/, const v1::RunRequest* request, v1::IntentReply* reply) override {
    return answer(run_deployment(controller_, *request), reply);
  }
  Status Start(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(start_deployment(controller_, request->name()), reply);
  }
  Status Restart(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(restart_deployment(controller_, request->name()), reply);
  }
  Status Stop(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(stop_deployment(controller_, request->name()), reply);
  }
  Status Remove(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::IntentReply* reply) override {
    return answer(remove_deployment(controller_, request->name()), reply);
  }
  Status EndDrain(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Empty* /*reply*/) override {
    controller_.loop.call([&] { controller_.state.end_drain(request->name()); });
    return Status::OK;
  }
  Status SuspendLoading(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Empty* /*reply*/) override {
    controller_.loop.call([&] { controller_.desk.suspend_loading(); });
    return Status::OK;
  }
  Status Rollback(ServerContext* /*context*/, const v1::RollbackRequest* request, v1::IntentReply* reply) override {
    return answer(
        with_state(controller_, [&](State& state) { return roll_back(state, request->name(), request->revision()); }),
        reply);
  }

  Status Try(ServerContext* context, const v1::TrialRequest* request,
             grpc::ServerWriter<v1::WorkloadStatus>* writer) override {
    return to_status(run_trial(controller_, *request, [&](const v1::WorkloadStatus& it) {
      return !context->IsCancelled() && writer->Write(it);
    }));
  }

  Status Exec(ServerContext* context, grpc::ServerReaderWriter<v1::ExecOutput, v1::ExecRequest>* stream) override {
    v1::ExecRequest first;
    if (!stream->Read(&first)) return Status::CANCELLED;
    const auto read = [&] {
      v1::ExecRequest next;
      return stream->Read(&next) ? std::optional(next.input()) : std::nullopt;
    };
    return to_status(relay_exec(controller_, first.start(),
                                {read, [&](const v1::ExecOutput& it) { return stream->Write(it); },
                                 [&] { return context->IsCancelled(); }, [&] { context->TryCancel(); }}));
  }

  Status GetHistory(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::History* reply) override {
    return answer(controller_.loop.call([&] { return history_of(controller_.state, request->name()); }), reply);
  }
  Status GetBlob(ServerContext* /*context*/, const v1::BlobRef* request,
                 grpc::ServerWriter<v1::Chunk>* writer) override {
    return send_blob(controller_, request->digest(), *writer);
  }

  Status Pull(ServerContext* context, const v1::PullRequest* request, grpc::ServerWriter<v1::Work>* writer) override {
    return to_status(pull_assets(controller_, *request,
                                 [&](const v1::Work& it) { return !context->IsCancelled() && writer->Write(it); }));
  }
  Status TakeStock(ServerContext* context, const v1::StockRequest* request,
                   grpc::ServerWriter<v1::Work>* writer) override {
    return to_status(take_stock(controller_, *request,
                                [&](const v1::Work& it) { return !context->IsCancelled() && writer->Write(it); }));
  }

  Status SetSecret(ServerContext* /*context*/, const v1::Secret* request, v1::Secrets* reply) override {
    return answer(controller_.loop.call([&] { return set_secret(controller_.state, *request); }), reply);
  }
  Status ListSecrets(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Secrets* reply) override {
    return answer(controller_.loop.call([&] { return list_secrets(controller_.state); }), reply);
  }
  Status RemoveSecret(ServerContext* /*context*/, const v1::Secret* request, v1::Secrets* reply) override {
    return answer(
        controller_.loop.call([&] { return remove_secret(controller_.state, request->name(), request->force()); }),
        reply);
  }

  Status Configure(ServerContext* /*context*/, const v1::Setting* request, v1::ClusterSettings* reply) override {
    return answer(controller_.loop.call([&] { return configure(controller_.state, *request); }), reply);
  }

  Status Explain(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Explanation* reply) override {
    return answer(explain_deployment(controller_, request->name()), reply);
  }
  Status DrainNode(ServerContext* /*context*/, const v1::NodeRequest* request, v1::NodeReply* reply) override {
    return answer(with_state(controller_, [&](State& state) { return drain_node(state, *request); }), reply);
  }
  Status RemoveNode(ServerContext* /*context*/, const v1::NodeRequest* request, v1::NodeReply* reply) override {
    return answer(with_state(controller_, [&](State& /*state*/) { return remove_node(controller_, *request); }), reply);
  }

  Status RunJob(ServerContext* /*context*/, const v1::JobRequest* request, v1::IntentReply* reply) override {
    return answer(submit_job(controller_, *request), reply);
  }

  Status SubmitExperiment(ServerContext* /*context*/, const v1::Experiment* request,
                          v1::ExperimentStatus* reply) override {
    return answer(submit_experiment(controller_, *request), reply);
  }
  Status GetExperiment(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Experiment* reply) override {
    return answer(get_experiment(controller_, request->name()), reply);
  }
  Status ListExperiments(ServerContext* /*context*/, const v1::WorkloadRef* request, v1::Experiments* reply) override {
    return answer(list_experiments(controller_, request->name()), reply);
  }
  Status SteerExperiment(ServerContext* /*context*/, const v1::SteerRequest* request, v1::Empty* /*reply*/) override {
    return to_status(steer_experiment(controller_, *request));
  }

  Status Examine(ServerContext* /*context*/, const v1::ExamineRequest* request, v1::Examination* reply) override {
    return answer(examine_cluster(controller_, *request), reply);
  }
  Status SetUpFabric(ServerContext* /*context*/, const v1::SetupRequest* request, v1::FabricSetup* reply) override {
    return answer(set_up_fabric(controller_, *request), reply);
  }
  Status TestLinks(ServerContext* context, const v1::LinksRequest* request,
                   grpc::ServerWriter<v1::LinkResult>* writer) override {
    return to_status(
        test_links(controller_, *request,
                   {[&](const v1::LinkResult& it) { writer->Write(it); }, [&] { return context->IsCancelled(); }}));
  }
  Status CapClock(ServerContext* /*context*/, const v1::ClockRequest* request, v1::Empty* /*reply*/) override {
    return to_status(with_state(controller_, [&](State& /*state*/) { return cap_clock(controller_, *request); }));
  }

  Status GetGateway(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::GatewayStatus* reply) override {
    *reply = controller_.loop.call([&] { return controller_.desk.status(); });
    return Status::OK;
  }
  Status SetAlias(ServerContext* /*context*/, const v1::Alias* request, v1::GatewayStatus* reply) override {
    return answer(controller_.loop.call([&] { return set_alias(controller_, *request); }), reply);
  }
  Status RemoveAlias(ServerContext* /*context*/, const v1::Alias* request, v1::GatewayStatus* reply) override {
    return answer(controller_.loop.call([&] { return remove_alias(controller_, request->name()); }), reply);
  }
  Status CreateKey(ServerContext* /*context*/, const v1::ApiKey* request, v1::ApiKey* reply) override {
    return answer(controller_.loop.call([&] { return create_key(controller_, request->name()); }), reply);
  }
  Status RevokeKey(ServerContext* /*context*/, const v1::ApiKey* request, v1::GatewayStatus* reply) override {
    return answer(controller_.loop.call([&] { return revoke_key(controller_, request->name()); }), reply);
  }
  Status Chat(ServerContext* /*context*/, const v1::Chunk* request, grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(relay_chat(controller_, request->data(), [&](std::string_view piece) {
      v1::Chunk chunk;
      chunk.set_data(std::string(piece));
      return writer->Write(chunk);
    }));
  }

  Status AddWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(add_webhook(controller_, *request), reply);
  }
  Status RemoveWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(remove_webhook(controller_, request->name()), reply);
  }
  Status TestWebhook(ServerContext* /*context*/, const v1::Webhook* request, v1::Webhooks* reply) override {
    return answer(test_webhook(controller_, request->name()), reply);
  }

  Status Backup(ServerContext* /*context*/, const v1::Empty* /*request*/,
                grpc::ServerWriter<v1::Chunk>* writer) override {
    return to_status(stream_backup(controller_, [&](std::string piece) {
      v1::Chunk chunk;
      chunk.set_data(std::move(piece));
      return writer->Write(chunk);
    }));
  }
  Status GetDifferences(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::Differences* reply) override {
    *reply = find_differences(controller_);
    return Status::OK;
  }
  Status ConfirmRestore(ServerContext* /*context*/, const v1::Differences* request, v1::Empty* /*reply*/) override {
    return to_status(confirm_restore(controller_, *request));
  }

  Status GetStatus(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::ClusterStatus* reply) override {
    *reply = controller_.loop.call([&] { return controller_.status(); });
    return Status::OK;
  }

  Status WatchStatus(ServerContext* context, const v1::Empty* /*request*/,
                     grpc::ServerWriter<v1::ClusterStatus>* writer) override {
    for (uint64_t seen = 0; !context->IsCancelled();) {
      if (controller_.changes.wait(seen, 250ms) &&
          !writer->Write(controller_.loop.call([&] { return controller_.status(); })))
        break;
    }
    return Status::CANCELLED;
  }

  Status Logs(ServerContext* context, const v1::LogsRequest* request,
              grpc::ServerWriter<v1::LogsReply>* writer) override {
    return to_status(stream_logs(controller_, *request, [&](const v1::LogsReply& reply) {
      return reply.lines().empty() && !reply.has_fault() ? !context->IsCancelled() : writer->Write(reply);
    }));
  }

  Status Events(ServerContext* context, const v1::EventsRequest* request,
                grpc::ServerWriter<v1::EventsReply>* writer) override {
    uint32_t limit = request->limit() != 0 ? request->limit() : Store::kEventsKept;
    uint64_t last = 0;
    for (uint64_t seen = 0; !context->IsCancelled(); limit = Store::kEventsKept) {
      controller_.changes.wait(seen, 250ms);
      const auto events = controller_.loop.call([&] { return store().events(request->name(), last, limit); });
      if (!events) return to_status(events.error());
      v1::EventsReply reply;
      reply.mutable_events()->Assign(events->begin(), events->end());
      if (!events->empty()) last = events->back().id();
      if ((!events->empty() && !writer->Write(reply)) || !request->follow()) return Status::OK;
    }
    return Status::CANCELLED;
  }

  Status GetWebAccess(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::WebAccess* reply) override {
    return answer(controller_.loop.call([&] { return controller_.web_access; }), reply);
  }

  Status AddTuned(ServerContext* /*context*/, const v1::TunedFiles* request, v1::Empty* /*reply*/) override {
    return to_status(add_tuned(controller_, {request->files().begin(), request->files().end()}));
  }
  Status ListTuned(ServerContext* /*context*/, const v1::Empty* /*request*/, v1::TunedFiles* reply) override {
    return to_status(
        controller_.loop.call([&] { return store().tuned(); }).map([&](const std::vector<v1::Blob>& files) {
          reply->mutable_files()->Assign(files.begin(), files.end());
        }));
  }
  Status RemoveTuned(ServerContext* /*context*/, const v1::TunedFiles* request, v1::Empty* /*reply*/) override {
    return to_status(controller_.loop.call(
        [&] { return remove_tuned(store(), {request->files().begin(), request->files().end()}); }));
  }

 private:
  Store& store() { return controller_.state.store(); }

  Controller& controller_;
};

// Keeps the socket's name valid for as long as gRPC may use it.
struct SocketServer final : RpcServer {
  SocketServer(platform::SocketName socket, Controller& controller) : name(std::move(socket)), server(controller) {}

  platform::SocketName name;
  ServiceServer<ClientApi> server;
};

}  // namespace

Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, const Path& socket) {
  platform::SocketName name = TRY(platform::short_socket_name(socket));
  grpc::ServerBuilder builder;
  // The socket's file permissions are the authentication.
  builder.AddListeningPort("unix:" + name.path, grpc::InsecureServerCredentials());
  auto server = std::make_unique<SocketServer>(std::move(name), controller);
  if (!server->server.start(builder))
    return fail("cannot make the client socket", "check that the folder is writable", socket);
  return server;
}

}  // namespace sparkd::daemon
