#include "daemon/control/sessions.h"

#include "core/reconcile/intent.h"
#include "tests/support/cluster.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace daemon;
using namespace std::chrono_literals;

struct RecordingLink final : AgentLink {
  void send(v1::ControllerMessage message) override { sent.push_back(std::move(message)); }
  void close(const Error& /*reason*/) override { closed = true; }
  std::vector<v1::ControllerMessage> sent;
  bool closed = false;
};

class SessionsTest : public ::testing::Test {
 protected:
  std::shared_ptr<RecordingLink> connect() {
    auto link = std::make_shared<RecordingLink>();
    v1::Hello hello;
    hello.set_protocol(1);
    sessions.attach("spark-1", link, hello);
    return link;
  }

  void report(const RecordingLink& link, uint64_t sequence, uint32_t gpus = 1) {
    v1::NodeReport message = view().report;
    message.set_sequence(sequence);
    message.mutable_inventory()->set_gpus(gpus);
    sessions.receive("spark-1", &link, message, now);
  }

  void tick_for(std::chrono::seconds duration) {
    for (const auto end = now + duration; now < end;) sessions.tick(now += 250ms);
  }

  const core::NodeView& view() const { return state.cluster().node("spark-1"); }

  TempFolder folder;
  State state{must(Store::open(folder.path())), cluster_of(1)};
  Sessions sessions{state};
  Sessions::Clock::time_point now{1h};
};

TEST_F(SessionsTest, TheNewestStreamAndItsNewestReportWin) {
  const auto old = connect();
  const auto current = connect();
  EXPECT_TRUE(old->closed);
  report(*current, 2, 7);
  report(*current, 1, 8);
  report(*old, 9, 9);
  EXPECT_EQ(view().report.inventory().gpus(), 7);
  EXPECT_FALSE(sessions.detach("spark-1", old.get()));
  EXPECT_TRUE(view().online);
}

TEST_F(SessionsTest, ASilentNodeGoesOfflineButNotThroughOurOwnStall) {
  report(*connect(), 1);
  tick_for(3s);
  now += 1h;
  tick_for(3s);
  EXPECT_TRUE(view().online);
  tick_for(2s);
  EXPECT_FALSE(view().online);
}

TEST_F(SessionsTest, AnAgentThatCannotWorkWithUsIsToldWhatToUpgrade) {
  const auto link = std::make_shared<RecordingLink>();
  v1::Hello hello;
  hello.set_version("9.0");
  hello.set_protocol(9);
  hello.set_oldest_protocol(8);
  sessions.attach("spark-1", link, hello);
  EXPECT_TRUE(link->closed);
  EXPECT_THAT(must(state.store().events("", 0, 10)).back().message(), HasSubstr("upgrade sparkd on the head to 9.0"));
}

TEST_F(SessionsTest, AnAgentOfTheFirstReleaseIsCalledUntilItsNodeGoesOffline) {
  const auto link = connect();
  report(*link, 1);
  EXPECT_TRUE(view().online);
  v1::ControllerMessage message;
  message.mutable_call()->set_id("1");
  const auto call = std::make_shared<OpenCall>("1", "spark-1");
  sessions.begin_call(call, message);
  EXPECT_EQ(link->sent.back().call().id(), "1");
  EXPECT_EQ(sessions.find_call("spark-1", "1"), call);
  EXPECT_EQ(sessions.find_call("spark-2", "1"), nullptr);
  EXPECT_FALSE(call->replies.closed());

  tick_for(6s);
  EXPECT_EQ(call->replies.pop(0ms).value().fault().cause(), "the node is offline");
  const auto late = std::make_shared<OpenCall>("2", "spark-1");
  sessions.begin_call(late, message);
  EXPECT_TRUE(late->replies.pop(0ms).value().has_fault());
  sessions.end_call(*call, false);
  EXPECT_EQ(sessions.find_call("spark-1", "1"), nullptr);
}

TEST_F(SessionsTest, AnAgentIsToldOnlyOfChanges) {
  const auto link = connect();
  sessions.publish();
  must(state.loop().commit(
      {must(core::run_workload(state.cluster(), "demo", launch_of(1), {"g", "a"})).change.value()}));
  sessions.publish();
  sessions.publish();
  ASSERT_EQ(link->sent.size(), 2);
  EXPECT_EQ(link->sent[1].desired().sequence(), 2);
  EXPECT_EQ(link->sent[1].desired().orders(0).attempt(), "a");
}

}  // namespace
}  // namespace sparkd::test
