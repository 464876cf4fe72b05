// Tests who may use the agent service, against the real TLS server on loopback.
#include <grpcpp/grpcpp.h>

#include "core/model/join_token.h"
#include "daemon/api/servers.h"
#include "daemon/handlers/enrollment.h"
#include "platform/crypto.h"
#include "sparkd/v1/agent.grpc.pb.h"
#include "sparkd/v1/client.grpc.pb.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace daemon;

class AgentService : public ::testing::Test {
 protected:
  std::string new_secret(uint32_t uses = 1) {
    v1::TokenRequest request;
    request.set_ttl_seconds(600);
    request.set_uses(uses);
    const auto reply = control.call(create_token, authority, controller->listen, request);
    return must(core::decode_token(must(reply).token())).secret;
  }

  std::shared_ptr<grpc::Channel> dial(const platform::Credentials& own = {}) const {
    grpc::ChannelArguments arguments;
    arguments.SetSslTargetNameOverride(platform::kControllerName);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel("ipv4:" + controller->listen.text(),
                                     grpc::SslCredentials({authority.certificate, own.key, own.certificate}),
                                     arguments);
  }

  Result<platform::Credentials> join(const std::string& secret, const std::string& name,
                                     const std::string& key = must(platform::make_key())) const {
    v1::JoinRequest request;
    request.set_secret(secret);
    request.set_name(name);
    request.set_certificate_request(must(platform::make_certificate_request(key)));
    grpc::ClientContext context;
    v1::JoinReply reply;
    const grpc::Status status = v1::AgentService::NewStub(dial())->Join(&context, request, &reply);
    if (!status.ok()) return fail(status.error_message());
    return platform::Credentials{key, reply.certificate()};
  }

  // Whether the controller answers a Hello with a desired state.
  bool is_let_in(const platform::Credentials& own) const {
    grpc::ClientContext context;
    const auto stub = v1::AgentService::NewStub(dial(own));
    const auto stream = stub->Connect(&context);
    v1::AgentMessage hello;
    hello.mutable_hello()->set_protocol(1);
    v1::ControllerMessage reply;
    const bool answered = stream->Write(hello) && stream->Read(&reply);
    context.TryCancel();
    stream->Finish();
    return answered;
  }

  TempFolder folder;
  const Authority authority{must(platform::make_authority())};
  std::unique_ptr<Controller> controller =
      must(Controller::start(State(must(Store::open(folder.path())), {}), folder.path(),
                             {"127.0.0.1", must(platform::try_bind({"127.0.0.1", 0}))}));
  const ControlHandle control = controller->control();
  std::unique_ptr<RpcServer> server = must(serve_agents(*controller, authority));
};

TEST_F(AgentService, AWrongExpiredOrUsedUpTokenIsRefused) {
  EXPECT_THAT(error_of(join("guess", "a")), HasSubstr("not one that this controller issued"));
  must(control.call([](State& state) { return state.store().add_token({platform::sha256_hex("old"), 1, 5}); }));
  EXPECT_THAT(error_of(join("old", "a")), HasSubstr("expired"));
  const std::string secret = new_secret();
  EXPECT_TRUE(join(secret, "a"));
  EXPECT_THAT(error_of(join(secret, "b")), HasSubstr("used up"));
}

TEST_F(AgentService, ATokenNeverTakesOverANodeButALostReplyCanBeRepeated) {
  const std::string secret = new_secret();
  const platform::Credentials first = must(join(secret, "a"));
  EXPECT_THAT(error_of(join(new_secret(), "a")), HasSubstr("already has a node named a"));
  EXPECT_TRUE(is_let_in(must(join(secret, "a", first.key))));
}

TEST_F(AgentService, OnlyAMembersCertificateOpensAStream) {
  const platform::Credentials member = must(join(new_secret(), "a"));
  const std::string id = control.read([](const core::Cluster& cluster) { return cluster.nodes.begin()->first; });
  const std::string request = must(platform::make_certificate_request(member.key));
  EXPECT_TRUE(is_let_in(member));
  EXPECT_FALSE(is_let_in({}));
  EXPECT_FALSE(is_let_in({member.key, must(platform::issue_node_certificate(must(platform::make_authority()), request,
                                                                            id, std::chrono::hours(1)))}));
  EXPECT_FALSE(is_let_in(
      {member.key, must(platform::issue_node_certificate(authority, request, "unknown", std::chrono::hours(1)))}));
  EXPECT_FALSE(is_let_in(must(platform::make_controller_credentials(authority))));
}

TEST_F(AgentService, ANodeCertificateCannotCallTheClientApi) {
  grpc::ClientContext context;
  v1::ClusterStatus reply;
  const auto stub = v1::ClientService::NewStub(dial(must(join(new_secret(), "a"))));
  EXPECT_EQ(stub->GetStatus(&context, {}, &reply).error_code(), grpc::UNIMPLEMENTED);
}

TEST_F(AgentService, ANodeGetsNoFileThatItsRanksDoNotNeed) {
  v1::BlobRef request;
  request.set_digest(must(controller->blobs.put("another node's mod")));
  grpc::ClientContext context;
  const auto stub = v1::AgentService::NewStub(dial(must(join(new_secret(), "a"))));
  const auto reader = stub->FetchBlob(&context, request);
  v1::Chunk chunk;
  EXPECT_FALSE(reader->Read(&chunk));
  EXPECT_THAT(reader->Finish().error_message(), HasSubstr("no use for that file"));
}

}  // namespace
}  // namespace sparkd::test
