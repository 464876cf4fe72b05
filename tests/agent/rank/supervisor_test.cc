// The real supervisor and its threads, with sandboxes that do at once what they are told.
#include "agent/rank/supervisor.h"

#include <gmock/gmock.h>

#include "agent/runtime/docker/docker_runtime.h"
#include "platform/clock.h"
#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;

class InstantExecutor final : public agent::Executor {
 public:
  Result<bool> can_reuse(const agent::RankInstance& /*instance*/) override { return false; }
  Result<> start(const agent::RankInstance& instance, bool /*reuse*/, const std::string& /*image*/) override {
    ++starts;
    return platform::write_file(instance.control_dir().progress_file(), "started\nprepared\n");
  }
  Result<v1::ImagePin> image_of(const agent::RankInstance& /*instance*/) override { return v1::ImagePin(); }
  Result<std::unique_ptr<agent::ExecSession>> exec(const agent::RankInstance& /*instance*/,
                                                   const agent::ExecRequest& /*request*/) override {
    return agent::not_running();
  }
  Result<pid_t> root_process(const agent::RankInstance& /*instance*/) override { return 0; }
  bool is_paused(const agent::RankInstance& /*instance*/) override { return false; }
  std::vector<Path> cache_folders(const agent::RankInstance& /*instance*/) const override { return {}; }
  Result<agent::Exit> wait(const agent::RankInstance& /*instance*/, const std::function<void()>& /*watching*/,
                           const std::stop_token& stop) override {
    platform::pause(stop, 1h);
    return unavailable("it was cancelled");
  }
  Result<> stop(const agent::RankInstance& /*instance*/) override {
    ++stops;
    return {};
  }
  Result<> remove(const agent::RankInstance& /*instance*/) override { return {}; }
  Result<> logs(const agent::RankInstance& /*instance*/, const agent::LogQuery& /*query*/,
                const agent::LogSink& /*sink*/, const std::stop_token& /*stop*/) override {
    return {};
  }
  void watch_progress_bar(const agent::RankInstance& /*instance*/, const agent::Activity& /*drawn*/,
                          const std::stop_token& /*stop*/) override {}
  void clean_up(const agent::RankInstance& /*instance*/) override {}

  std::atomic<int> starts = 0;
  std::atomic<int> stops = 0;
};

class SupervisorTest : public ::testing::Test {
 protected:
  ~SupervisorTest() override {
    loop.stop();
    disk.stop();
  }

  v1::RankSpec& add_rank() {
    v1::RankOrder& order = *desired.add_orders();
    order.set_group(std::to_string(desired.orders_size()));
    order.set_attempt(order.group());
    order.mutable_spec()->mutable_sandbox()->set_executor(v1::LOCAL);
    return *order.mutable_spec();
  }

  bool all_ranks(const std::function<bool(const v1::RankReport&)>& holds) {
    const auto count = [&] { return std::ranges::count_if(supervisor.reports(), holds); };
    for (const auto end = platform::monotonic_time() + 60s; platform::monotonic_time() < end;
         platform::pause({}, 10ms)) {
      if (loop.call(count) == desired.orders_size()) return true;
    }
    return false;
  }

  bool reaches(v1::RankOrder::Goal goal, v1::RankReport::Phase phase) {
    for (v1::RankOrder& order : *desired.mutable_orders()) order.set_goal(goal);
    desired.set_sequence(desired.sequence() + 1);
    loop.call([&] { supervisor.order(desired); });
    return all_ranks([&](const v1::RankReport& it) { return it.phase() == phase; });
  }

  const TempFolder folder;
  const agent::Owner owner{platform::own_account(), folder / "models"};
  const agent::Runtime runtime{agent::make_docker_runtime("unix://" + (folder / "none.sock").native(), "", owner, {}),
                               std::make_unique<InstantExecutor>()};
  const InstantExecutor& executor = dynamic_cast<InstantExecutor&>(*runtime.processes);
  agent::AssetManager assets{owner, folder.path(), runtime.containers->images(), {}, {}};
  agent::GuardClient guard{"test" + std::to_string(::getpid()), folder.path(), 0, runtime,
                           [](const auto& /*ours*/) { return std::vector<v1::MemoryHolder>(); }};
  agent::Firewall firewall{"test", runtime};
  platform::Loop loop;
  platform::Loop disk;
  agent::Supervisor supervisor{
      loop,
      disk,
      agent::RecordStore(folder / "ranks"),
      {},
      {{owner, folder.path(), assets, runtime, guard, firewall, agent::FailureLogs(folder.path())}, {}, [] {}}};
  v1::DesiredState desired;
};

TEST_F(SupervisorTest, RunsEachTaskOfManyRanksOnce) {
  constexpr int kRanks = 60;
  for (int rank = 0; rank < kRanks; ++rank) add_rank();
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::PREPARED));
  EXPECT_TRUE(reaches(v1::RankOrder::STOP, v1::RankReport::ENDED));
  EXPECT_EQ(std::pair(executor.starts.load(), executor.stops.load()), std::pair(kRanks, kRanks));
  EXPECT_TRUE(reaches(v1::RankOrder::REMOVE, v1::RankReport::REMOVED));
  disk.call([] {});
  EXPECT_THAT(platform::list_folder(folder / "ranks"), IsEmpty());
}

TEST_F(SupervisorTest, ReportsWhileTheDiskIsBusyButLaunchesOnlyOnceTheRecordIsStored) {
  add_rank();
  const std::stop_source busy;
  disk.post([stop = busy.get_token()] { platform::pause(stop, 60s); });
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::ACCEPTED));
  platform::pause({}, 100ms);
  EXPECT_EQ(executor.starts, 0);
  EXPECT_FALSE(platform::exists(folder / "ranks"));
  busy.request_stop();
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::PREPARED));
}

TEST_F(SupervisorTest, ARecordThatCannotBeStoredFailsTheLaunch) {
  folder.write("ranks", "a file in the folder's place");
  add_rank();
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::ENDED));
  EXPECT_TRUE(all_ranks(&v1::RankReport::has_fault));
  EXPECT_EQ(executor.starts, 0);
}

TEST_F(SupervisorTest, AnAutomaticRestartWaitsUntilItsRecordCanBeStored) {
  folder.write("ranks", "a file in the folder's place");
  add_rank().set_retries(true);
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::ACCEPTED));
  EXPECT_TRUE(all_ranks(&v1::RankReport::has_error));
  EXPECT_EQ(executor.starts, 0);
  must(platform::remove_tree(folder / "ranks"));
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::PREPARED));
}

}  // namespace
}  // namespace sparkd::test
