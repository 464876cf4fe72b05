#include <algorithm>
#include <deque>
#include <mutex>

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/server_credentials.h>

#include "core/reconcile/reconcile.h"
#include "daemon/api/rpc.h"
#include "daemon/handlers/asset_sources.h"
#include "daemon/handlers/enrollment.h"
#include "platform/clock.h"
#include "platform/log.h"
#include "sparkd/v1/agent.grpc.pb.h"

namespace sparkd::daemon {
namespace {

// Returns the id of the node that the caller's certificate names. TLS has checked that our CA issued it.
std::string certified_node(const grpc::ServerContextBase& context) {
  const auto names = context.auth_context()->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME);
  return names.size() == 1 ? std::string(names[0].begin(), names[0].end()) : "";
}

// One agent's stream, which keeps itself alive until gRPC is done with it.
class AgentStream final : public grpc::ServerBidiReactor<v1::AgentMessage, v1::ControllerMessage>, public AgentLink {
 public:
  static AgentStream* open(Controller& controller, std::string node) {
    auto stream = std::make_shared<AgentStream>(controller, std::move(node));
    stream->self_ = stream;
    if (stream->node_.empty()) {
      stream->close(not_a_member());
    } else {
      stream->StartRead(&stream->incoming_);
    }
    return stream.get();
  }

  AgentStream(Controller& controller, std::string node) : controller_(controller), node_(std::move(node)) {}

  void send(v1::ControllerMessage message) override {
    const std::scoped_lock lock(mutex_);
    if (finished_) return;
    // Desired states are whole, so one that is still waiting is out of date.
    if (message.has_desired()) std::erase_if(waiting_, [](const auto& older) { return older.has_desired(); });
    waiting_.push_back(std::move(message));
    write_next();
  }

  void close(const Error& reason) override { finish(to_status(reason)); }

  void OnReadDone(bool ok) override {
    if (!ok) {
      finish(grpc::Status::OK);
      return;
    }
    if (incoming_.has_engine()) {
      controller_.state().post(
          [self = self_, parsed = core::EngineMetrics::parse(incoming_.engine())](const State& state) mutable {
            self->controller_.engines()->receive(state.cluster(), self->node_, std::move(parsed),
                                                 platform::monotonic_time());
          });
    } else {
      controller_.state().post(
          [self = self_, message = std::move(incoming_)](State& state) { self->deliver(state, self, message); });
    }
    const std::scoped_lock lock(mutex_);
    if (!finished_) StartRead(&incoming_);
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    writing_ = false;
    if (ok && !finished_) write_next();
  }

  void OnDone() override {
    const OnLoop<Sessions> all = controller_.sessions();
    all.post([self = std::move(self_)](Sessions& sessions) { sessions.detach(self->node_, self.get()); });
  }

 private:
  void deliver(State& state, const std::shared_ptr<AgentStream>& self, const v1::AgentMessage& message) {
    if (!state.cluster().nodes.contains(node_) && !reenroll_node(state, node_, message.hello())) {
      close(not_a_member());
    } else if (message.has_hello()) {
      controller_.sessions()->attach(node_, self, message.hello());
    } else if (message.has_report()) {
      controller_.sessions()->receive(node_, this, message.report(), Sessions::Clock::now());
      controller_.notify_change();
    }
  }

  void write_next() {
    if (writing_ || waiting_.empty()) return;
    writing_ = true;
    outgoing_ = std::move(waiting_.front());
    waiting_.pop_front();
    StartWrite(&outgoing_);
  }

  void finish(const grpc::Status& status) {
    {
      const std::scoped_lock lock(mutex_);
      if (std::exchange(finished_, true)) return;
    }
    Finish(status);
  }

  Controller& controller_;
  const std::string node_;
  std::shared_ptr<AgentStream> self_;
  v1::AgentMessage incoming_;
  std::recursive_mutex mutex_;
  v1::ControllerMessage outgoing_;
  std::deque<v1::ControllerMessage> waiting_;
  bool writing_ = false;
  bool finished_ = false;
};

bool names_blob(const v1::DesiredState& desired, const std::string& digest) {
  return std::ranges::any_of(desired.orders(), [&](const v1::RankOrder& order) {
    return std::ranges::count(order.spec().steps(), digest, &v1::Step::digest) > 0 ||
           std::ranges::count(order.spec().files(), digest, &v1::Blob::digest) > 0;
  });
}

class AgentApi final : public v1::AgentService::WithCallbackMethod_Connect<v1::AgentService::Service> {
 public:
  AgentApi(Controller& controller, Authority authority) : controller_(controller), authority_(std::move(authority)) {}

  grpc::Status Join(grpc::ServerContext* context, const v1::JoinRequest* request, v1::JoinReply* reply) override {
    auto enrolled = control_.call(enroll_node, authority_, *request);
    if (!enrolled)
      platform::log_warning("refused a join from {}: {}", context->peer(), core::printable(enrolled.error().cause));
    return answer(std::move(enrolled), reply);
  }

  grpc::Status Renew(grpc::ServerContext* /*context*/, const v1::RenewRequest* request, v1::JoinReply* reply) override {
    return answer(control_.call(renew_certificate, authority_, *request), reply);
  }

  grpc::ServerBidiReactor<v1::AgentMessage, v1::ControllerMessage>* Connect(
      grpc::CallbackServerContext* context) override {
    return AgentStream::open(controller_, certified_node(*context));
  }

  grpc::Status FetchBlob(grpc::ServerContext* context, const v1::BlobRef* request,
                         grpc::ServerWriter<v1::Chunk>* writer) override {
    const std::string node = certified_node(*context);
    if (!control_.read([&](const core::Cluster& cluster) {
          return names_blob(core::desired_state(node, cluster), request->digest());
        }) &&
        !controller_.sessions().call(&Sessions::has_call_for_blob, node, request->digest())) {
      return to_status(unavailable("this node has no use for that file now").value());
    }
    return send_blob(controller_.blobs, request->digest(), writer);
  }

  grpc::Status Answer(grpc::ServerContext* context, grpc::ServerReader<v1::CallReply>* reader,
                      v1::Empty* /*reply*/) override {
    const std::string node = certified_node(*context);
    v1::CallReply reply;
    if (!is_member(node)) return to_status(not_a_member());
    if (!reader->Read(&reply)) return grpc::Status::OK;
    const std::shared_ptr<OpenCall> call = find_call(node, reply.call());
    if (!call) return to_status(fail("this node has no such call").value());
    while (call->replies.push(reply) && reader->Read(&reply)) {
    }
    call->replies.close();
    return grpc::Status::OK;
  }

  grpc::Status ReadInput(grpc::ServerContext* context, const v1::CallRef* request,
                         grpc::ServerWriter<v1::ExecInput>* writer) override {
    const std::shared_ptr<OpenCall> call = find_call(certified_node(*context), request->id());
    while (call && !call->inputs.closed() && !context->IsCancelled()) {
      if (const auto input = call->inputs.pop(std::chrono::milliseconds(250)); input && !writer->Write(*input)) break;
    }
    return grpc::Status::OK;
  }

  grpc::Status Identify(grpc::ServerContext* context, const v1::AssetRequest* request,
                        v1::Identification* reply) override {
    if (!is_member(certified_node(*context))) return to_status(not_a_member());
    return answer(identify_asset(control_, controller_.fetches(), certified_node(*context), *request), reply);
  }

  grpc::Status Locate(grpc::ServerContext* context, const v1::AssetRequest* request, v1::Sources* reply) override {
    if (!is_member(certified_node(*context))) return to_status(not_a_member());
    return answer(locate_asset(control_, controller_.fetches(), certified_node(*context), *request), reply);
  }

 private:
  bool is_member(const std::string& node) {
    return control_.read([&](const core::Cluster& cluster) { return cluster.nodes.contains(node); });
  }

  std::shared_ptr<OpenCall> find_call(const std::string& node, const std::string& id) {
    return controller_.sessions().call(&Sessions::find_call, node, id);
  }

  Controller& controller_;
  const ControlHandle control_ = controller_.control();
  const Authority authority_;
};

}  // namespace

Result<std::unique_ptr<RpcServer>> serve_agents(Controller& controller, const Authority& authority) {
  const platform::Credentials own = TRY(platform::make_controller_credentials(authority));
  // A node has no certificate until it has joined, so TLS only asks for one, and each method but Join and Renew
  // insists.
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = authority.certificate;
  tls.pem_key_cert_pairs.push_back({own.key, own.certificate + authority.certificate});

  grpc::ServerBuilder builder;
  builder.AddListeningPort(controller.listen.text(), grpc::SslServerCredentials(tls));
  builder.SetMaxReceiveMessageSize(32 * platform::kMiB);  // A message may hold the longest list of files.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000);
  if (auto server = start_server(builder, std::make_unique<AgentApi>(controller, authority))) return server;
  return fail("cannot listen on " + controller.listen.text(), "choose another address", "--listen");
}

}  // namespace sparkd::daemon
