#include "agent/rpc/controller_client.h"

#include <mutex>
#include <thread>

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "core/model/fault.h"
#include "core/model/protocol.h"
#include "core/text/ipv4.h"
#include "core/text/text.h"
#include "platform/blob_store.h"
#include "platform/channel.h"
#include "platform/clock.h"
#include "platform/discovery.h"
#include "platform/log.h"
#include "platform/tls.h"
#include "platform/version.h"
#include "sparkd/v1/agent.grpc.pb.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Stub = v1::AgentService::Stub;

std::unique_ptr<Stub> dial(const std::string& address, const grpc::SslCredentialsOptions& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(platform::kControllerName);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);    // A new channel inherits no back-off.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);  // This is the connect timeout.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(64 * platform::kMiB);
  return v1::AgentService::NewStub(grpc::CreateCustomChannel("ipv4:" + address, grpc::SslCredentials(tls), arguments));
}

Error error_of(const grpc::Status& status) {
  return core::parse_error(status.error_details())
      .value_or(unavailable("the controller does not answer: " + status.error_message(),
                            "check that it runs, that it can be reached, and that both machines' clocks are right")
                    .value());
}

class GrpcControllerClient final : public ControllerClient {
 public:
  explicit GrpcControllerClient(IdentityStore& identity_store)
      : identity_store_(identity_store), advertised_(addresses(false)) {}

  void run(const Listener& listener, const std::stop_token& stop) override {
    auto delay = 50ms;
    bool warned = false;
    std::chrono::milliseconds last_connected = platform::monotonic_time();
    do {
      for (const std::string& address : addresses(platform::monotonic_time() - last_connected > 3s)) {
        bool connected = false;
        const Error error = error_of(run_stream(address, listener, stop, connected));
        if (stop.stop_requested()) return;
        if (connected || !warned)
          platform::log_warning("{}: {}; {}. Engines are left running", address, error.cause, error.remedy);
        warned = true;
        if (connected) last_connected = platform::monotonic_time();
        if (!connected && (error.kind != Error::Kind::kUnavailable || !renew_if_refused(address, stop))) continue;
        delay = error.kind == Error::Kind::kUnavailable ? 25ms : 1000ms;
        break;
      }
      delay = std::min(2 * delay, 1000ms);
    } while (platform::pause(stop, delay));
  }

  void report(v1::NodeReport report) override {
    v1::AgentMessage message;
    *message.mutable_report() = std::move(report);
    post(std::move(message));
  }

  void send(v1::EngineSample sample) override {
    v1::AgentMessage message;
    *message.mutable_engine() = std::move(sample);
    post(std::move(message));
  }

  void read_input(const v1::Call& call, const std::function<void(const v1::ExecInput&)>& each,
                  const std::stop_token& stop) override {
    const auto connection = current();
    if (!connection) return;
    grpc::ClientContext context;
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    v1::CallRef request;
    request.set_id(call.id());
    const auto reader = connection->stub->ReadInput(&context, request);
    for (v1::ExecInput input; reader->Read(&input);) each(input);
    reader->Finish();
  }

  Result<v1::Identification> identify(const v1::AssetRequest& request, const std::stop_token& stop) override {
    return call_until_answered(&Stub::Identify, request, stop);
  }
  Result<v1::Sources> locate(const v1::AssetRequest& request, const std::stop_token& stop) override {
    return call_until_answered(&Stub::Locate, request, stop);
  }

  Result<std::string> fetch(const std::string& digest, const std::stop_token& stop) override {
    while (true) {
      Result<std::string> content = try_fetch(digest, stop);
      if (content || content.error().kind != Error::Kind::kUnavailable || !platform::pause(stop, 250ms)) return content;
    }
  }

  void answer(const v1::Call& call, const std::function<Result<>(const Reply&, const std::stop_token&)>& work,
              const std::stop_token& stop) override {
    const auto connection = current();
    if (!connection) return;
    grpc::ClientContext context;
    if (call.deadline_ms() != 0)
      context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(call.deadline_ms()));
    std::stop_source cancelled;
    const auto cancel = [&] {
      // The stream goes first, or the controller could take the cancelled work's error for the call's result.
      context.TryCancel();
      cancelled.request_stop();
    };
    const std::stop_callback on_stop(stop, cancel);
    const std::stop_callback on_loss(connection->lost.get_token(), cancel);
    v1::Empty nothing;
    const auto writer = connection->stub->Answer(&context, &nothing);
    const Reply reply = [&](v1::CallReply message) {
      message.set_call(call.id());
      return writer->Write(message);
    };
    v1::CallReply last;
    if (const Result<> done = work(reply, cancelled.get_token()); !done)
      *last.mutable_fault() = core::to_fault(done.error());
    reply(last);
    writer->WritesDone();
    writer->Finish();
  }

 private:
  struct Connection {
    std::unique_ptr<Stub> stub;
    platform::Channel<v1::AgentMessage> outbox{64};
    std::stop_source lost;
  };

  std::shared_ptr<Connection> current() {
    const std::scoped_lock lock(mutex_);
    return connection_;
  }

  template <typename Answer>
  Result<Answer> call_until_answered(grpc::Status (Stub::*method)(grpc::ClientContext*, const v1::AssetRequest&,
                                                                  Answer*),
                                     const v1::AssetRequest& request, const std::stop_token& stop) {
    do {
      const auto connection = current();
      if (!connection) continue;
      grpc::ClientContext context;
      const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
      Answer answer;
      const grpc::Status status = (*connection->stub.*method)(&context, request, &answer);
      if (status.ok()) return answer;
      if (status.error_code() == grpc::RESOURCE_EXHAUSTED)
        return fail("the controller cannot answer: " + status.error_message(), "upgrade sparkd on the head");
    } while (platform::pause(stop, 250ms));
    return unavailable("it was cancelled");
  }

  void post(v1::AgentMessage message) {
    const auto same_subject = [kind = message.body_case(),
                               attempt = message.engine().attempt()](const v1::AgentMessage& it) {
      return it.body_case() == kind && it.engine().attempt() == attempt;
    };
    if (const auto connection = current()) connection->outbox.push_or_replace(std::move(message), same_subject);
  }

  // A head that seems lost is first looked for on the node's networks.
  core::Strings addresses(bool lost) const {
    const v1::Enrollment enrollment = identity_store_.identity().enrollment;
    core::Strings all;
    const platform::Endpoint first = platform::parse_endpoint(enrollment.controllers(0)).value_or(platform::Endpoint());
    if (const auto cluster = platform::certificate_fingerprint(enrollment.ca_certificate());
        lost && cluster && !core::is_loopback(first.host)) {
      for (const platform::Endpoint& found : platform::discover(first.port, *cluster, 200ms)) {
        if (!core::has(enrollment.controllers(), found.text())) all.push_back(found.text());
      }
    }
    all.insert(all.end(), enrollment.controllers().begin(), enrollment.controllers().end());
    return all;
  }

  // A moment without the LAN sends the agent to the head's address on the fabric. It must not stay there, since its own
  // address, and with that its engines' endpoints, are on the network by which it dials. Only the controller's latest
  // order counts, because its earlier lists may date from such a moment.
  std::optional<std::string> await_better_address(const std::string& connected, const std::stop_token& stop) {
    const std::string authority = identity_store_.identity().enrollment.ca_certificate();
    for (auto delay = 1s; platform::pause(stop, delay); delay = std::min(delay + 1s, 10s)) {
      const core::Strings preferred = advertised();
      // A head whose link is down leaves that address out, while its own agent still reaches it.
      if (!core::has(preferred, connected) && !connected.starts_with("127.")) continue;
      for (const std::string& address : preferred) {
        if (address == connected || stop.stop_requested()) break;
        if (platform::parse_endpoint(address).and_then(platform::fetch_presented_authority) == authority)
          return address;
      }
    }
    return std::nullopt;
  }

  core::Strings advertised() {
    const std::scoped_lock lock(mutex_);
    return advertised_;
  }

  void set_advertised(core::Strings addresses, const std::string& connected) {
    identity_store_.update_controllers(addresses, connected);
    const std::scoped_lock lock(mutex_);
    advertised_ = std::move(addresses);
  }

  // A controller that accepts the connection but not the certificate may think it expired, whatever this node's clock
  // says.
  bool renew_if_refused(const std::string& address, const std::stop_token& stop) {
    if (platform::monotonic_time() < next_renewal_) return false;
    const auto endpoint = platform::parse_endpoint(address);
    if (!endpoint || !platform::connect_tcp(*endpoint, 1s)) return false;
    next_renewal_ = platform::monotonic_time() + 5s;
    return identity_store_.renew(address, stop).has_value();
  }

  grpc::SslCredentialsOptions credentials() const {
    const Identity own = identity_store_.identity();
    return {own.enrollment.ca_certificate(), own.key, own.enrollment.certificate()};
  }

  v1::Hello hello() const {
    v1::Hello hello;
    hello.set_version(platform::version());
    hello.set_protocol(core::kProtocol);
    hello.set_oldest_protocol(core::kOldestProtocol);
    // A 0.1.0 controller makes only the calls that are named here.
    for (const char* capability :
         {"docker", "local", "logs", "samples", "exec", "assets", "recovery", "jobs", "fabric", "clock-cap"})
      hello.add_capabilities(capability);
    hello.add_capabilities(core::kImagesAndMpi);
    hello.set_name(identity_store_.identity().enrollment.name());
    hello.set_certificate_request(certificate_request_);
    return hello;
  }

  void set_current(std::shared_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex_);
    connection_ = std::move(connection);
  }

  // Runs one stream, from dialling to its end.
  grpc::Status run_stream(const std::string& address, const Listener& listener, const std::stop_token& stop,
                          bool& connected) {
    const auto connection = std::make_shared<Connection>();
    connection->stub = dial(address, credentials());
    grpc::ClientContext context;
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    const auto stream = connection->stub->Connect(&context);
    std::jthread writer([&] {
      v1::AgentMessage message;
      *message.mutable_hello() = hello();
      bool open = stream->Write(message);
      for (uint64_t sequence = 1; open && !connection->outbox.closed(); ++sequence) {
        auto next = connection->outbox.pop(1h);
        if (!next) continue;
        if (next->has_report()) next->mutable_report()->set_sequence(sequence);
        open = stream->Write(*next);
      }
    });
    std::optional<std::string> better;
    std::jthread scout;
    for (v1::ControllerMessage message; stream->Read(&message);) {
      if (!std::exchange(connected, true)) {
        scout = std::jthread([&](const std::stop_token& ended) {
          better = await_better_address(address, ended);
          if (better) context.TryCancel();
        });
        platform::log_info("connected to the controller at {}", address);
        set_current(connection);
        listener.on_connect(address);
      }
      listener.on_message(message);
      const auto& addresses = message.desired().settings().controllers();
      if (!addresses.empty()) set_advertised({addresses.begin(), addresses.end()}, address);
    }
    set_current(nullptr);
    connection->lost.request_stop();
    connection->outbox.close();
    writer.join();
    scout = {};
    if (better) identity_store_.update_controllers(advertised(), *better);
    return stream->Finish();
  }

  Result<std::string> try_fetch(const std::string& digest, const std::stop_token& stop) {
    const auto connection = current();
    if (!connection) return unavailable("the controller is away");
    grpc::ClientContext context;
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    v1::BlobRef request;
    request.set_digest(digest);
    const auto reader = connection->stub->FetchBlob(&context, request);
    std::string content;
    for (v1::Chunk chunk; reader->Read(&chunk);) content += chunk.data();
    if (const grpc::Status status = reader->Finish(); !status.ok()) return Failure(error_of(status));
    return content;
  }

  IdentityStore& identity_store_;
  std::chrono::milliseconds next_renewal_{};
  const std::string certificate_request_ =
      platform::make_certificate_request(identity_store_.identity().key).value_or("");
  std::mutex mutex_;
  std::shared_ptr<Connection> connection_;
  core::Strings advertised_;
};

}  // namespace

Result<v1::JoinReply> request_enrollment(const v1::Enrollment& enrollment, const v1::JoinRequest& request) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 15s);
  v1::JoinReply reply;
  const grpc::Status status =
      dial(enrollment.controllers(0), {enrollment.ca_certificate(), "", ""})->Join(&context, request, &reply);
  if (!status.ok()) return Failure(error_of(status));
  return reply;
}

Result<v1::JoinReply> request_renewal(const std::string& controller, const v1::Enrollment& enrollment,
                                      const v1::RenewRequest& request, const std::stop_token& stop) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 15s);
  const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
  v1::JoinReply reply;
  const grpc::Status status = dial(controller, {enrollment.ca_certificate(), "", ""})->Renew(&context, request, &reply);
  if (!status.ok()) return Failure(error_of(status));
  return reply;
}

std::unique_ptr<ControllerClient> ControllerClient::create(IdentityStore& identity_store) {
  return std::make_unique<GrpcControllerClient>(identity_store);
}

}  // namespace sparkd::agent
