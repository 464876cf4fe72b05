#include <algorithm>

#include <grpcpp/security/server_credentials.h>

#include "core/tuned.h"
#include "daemon/admission.h"
#include "daemon/api/rpc.h"
#include "daemon/deployments.h"
#include "daemon/logs.h"
#include "sparkd/v1/client.grpc.pb.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using grpc::ServerContext;
using grpc::Status;

Result<> add_tuned(Controller& controller, const std::vector<v1::Blob>& files) {
  for (const v1::Blob& file : files) TRY(core::check_tuned_file(file.name(), TRY(controller.blobs.get(file.digest()))));
  return controller.loop.call([&] { return controller.state.store().add_tuned(files); });
}

Result<> remove_tuned(Store& store, const std::vector<v1::Blob>& files) {
  const std::vector<v1::Blob> known = TRY(store.tuned());
  for (const v1::Blob& file : files) {
    if (std::ranges::count(known, file.name(), &v1::Blob::name) == 0) {
      return bad_input("there is no such tuned file", "`sparkd tuned list` shows their names", file.name());
    }
  }
  return store.remove_tuned(files);
}

class Service final : public v1::ClientService::Service {
 public:
  explicit Service(Controller& controller) : controller_(controller) {}

  Status CreateToken(ServerContext* /*context*/, const v1::TokenRequest* request, v1::TokenReply* reply) override {
    return answer(controller_.loop.call(
                      [&] { return create_token(store(), controller_.authority, controller_.listen, *request); }),
                  reply);
  }

  Status PutBlob(ServerContext* context, grpc::ServerReader<v1::Chunk>* reader, v1::BlobRef* reply) override {
    std::string content;
    for (v1::Chunk chunk; reader->Read(&chunk);) {
      content += chunk.data();
      if (content.size() > platform::BlobStore::kLargestBlob) {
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
  ServiceServer<Service> server;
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
