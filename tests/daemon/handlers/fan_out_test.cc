#include "daemon/handlers/fan_out.h"

#include "daemon/control/controller.h"
#include "tests/support/cluster.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace daemon;

// An agent that drops its first call and is back before anyone has looked, and answers the next with `reply`.
struct ReconnectingAgent final : AgentLink {
  ReconnectingAgent(OnLoop<Sessions> all, v1::CallReply answer, bool first)
      : sessions(all), reply(std::move(answer)), drops(first) {}

  static void connect(Sessions& sessions, const std::shared_ptr<AgentLink>& link) {
    v1::Hello hello;
    hello.set_protocol(1);
    sessions.attach("spark-1", link, hello);
    v1::NodeReport report;
    report.set_sequence(1);
    sessions.receive("spark-1", link.get(), report, Sessions::Clock::now());
  }

  void send(v1::ControllerMessage message) override {
    if (!message.has_call()) return;
    if (drops) {
      sessions.post(
          [next = std::make_shared<ReconnectingAgent>(sessions, reply, false)](Sessions& all) { connect(all, next); });
    } else {
      sessions->find_call("spark-1", message.call().id())->replies.push(reply);
    }
  }
  void close(const Error& /*reason*/) override {}

  OnLoop<Sessions> sessions;
  v1::CallReply reply;
  bool drops;
};

class FanOut : public ::testing::Test {
 protected:
  // Returns the cause of the call's fault, which is empty if it has succeeded.
  std::string call(const v1::CallReply& reply, bool resume) {
    const auto agent = std::make_shared<ReconnectingAgent>(controller->sessions(), reply, true);
    controller->sessions().call(ReconnectingAgent::connect, agent);
    v1::ClusterProgress progress;
    fan_out(controller->control(), {{"spark-1", {}}}, resume, progress, [](const auto&) { return true; });
    return progress.nodes(0).fault().cause();
  }

  TempFolder folder;
  std::unique_ptr<Controller> controller =
      must(Controller::start(State(must(Store::open(folder.path())), cluster_of(1)), folder.path(), {"127.0.0.1", 1}));
};

TEST_F(FanOut, ALostCallIsResumedHoweverSoonItsNodeIsBack) {
  v1::CallReply done;
  done.mutable_progress()->set_done(true);
  EXPECT_EQ(call(done, true), "");
  EXPECT_EQ(call(done, false), "the node is offline");
}

TEST_F(FanOut, AnAgentsOwnFaultEndsTheCall) {
  v1::CallReply refusal;
  refusal.mutable_fault()->set_cause("the disk is full");
  EXPECT_EQ(call(refusal, true), "the disk is full");
}

}  // namespace
}  // namespace sparkd::test
