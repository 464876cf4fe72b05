// The real supervisor and its threads, with sandboxes that do at once what they are told.
#include "agent/rank/supervisor.h"

#include <gmock/gmock.h>

#include "platform/clock.h"
#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;

class InstantExecutor final : public agent::Executor {
 public:
  Result<bool> can_reuse(const agent::Site& /*site*/) override { return false; }
  Result<> start(const agent::Site& site, bool /*reuse*/, const std::string& /*image*/) override {
    ++starts;
    return platform::write_file(site.box().progress_file(), "started\nprepared\n");
  }
  Result<v1::ImagePin> image_of(const agent::Site& /*site*/) override { return v1::ImagePin(); }
  Result<std::unique_ptr<agent::Guest>> admit(const agent::Site& /*site*/,
                                              const agent::GuestRequest& /*request*/) override {
    return agent::not_running();
  }
  Result<pid_t> root_process(const agent::Site& /*site*/) override { return 0; }
  bool is_paused(const agent::Site& /*site*/) override { return false; }
  std::vector<Path> cache_folders(const agent::Site& /*site*/) const override { return {}; }
  Result<agent::Exit> wait(const agent::Site& /*site*/, const std::stop_token& stop) override {
    platform::pause(stop, 1h);
    return unavailable("it was cancelled");
  }
  Result<> stop(const agent::Site& /*site*/) override {
    ++stops;
    return {};
  }
  Result<> remove(const agent::Site& /*site*/) override { return {}; }
  Result<> logs(const agent::Site& /*site*/, const agent::LogQuery& /*query*/, const agent::LogSink& /*sink*/,
                const std::stop_token& /*stop*/) override {
    return {};
  }
  void watch_drawing(const agent::Site& /*site*/, const std::function<void()>& /*drawn*/,
                     const std::stop_token& /*stop*/) override {}
  void tidy(const agent::Site& /*site*/) override {}

  std::atomic<int> starts = 0;
  std::atomic<int> stops = 0;
};

TEST(Supervisor, RunsEachTaskOfManyRanksOnce) {
  constexpr int kRanks = 60;
  const TempFolder folder;
  InstantExecutor executor;
  const auto executor_of = [&](const v1::RankSpec& /*spec*/) -> agent::Executor& { return executor; };
  const agent::Owner owner{platform::own_account(), folder.path() / "models"};
  agent::DockerApi docker("unix://" + (folder.path() / "none.sock").native());
  agent::Depot depot(owner, folder.path(), docker, {}, {});
  agent::Warden warden("test" + std::to_string(::getpid()), folder.path(), 0,
                       {executor_of, [](const auto& /*ours*/) { return std::vector<v1::MemoryHolder>(); }});
  agent::Firewall firewall("test", executor_of);
  platform::Loop loop;
  agent::Supervisor supervisor(
      loop, agent::Records(folder.path() / "ranks"), {},
      {{owner, folder.path(), depot, docker, warden, firewall, agent::KeptLogs(folder.path())}, executor_of, {}, [] {
       }});
  v1::DesiredState desired;
  for (int rank = 0; rank < kRanks; ++rank) {
    v1::RankOrder& order = *desired.add_orders();
    order.set_group(std::to_string(rank));
    order.set_attempt(std::to_string(rank));
    order.mutable_spec()->mutable_sandbox()->set_executor(v1::LOCAL);
  }
  const auto reaches = [&](v1::RankOrder::Goal goal, v1::RankReport::Phase phase) {
    for (v1::RankOrder& order : *desired.mutable_orders()) order.set_goal(goal);
    desired.set_sequence(desired.sequence() + 1);
    loop.call([&] { supervisor.order(desired); });
    const auto count = [&] { return std::ranges::count(supervisor.reports(), phase, &v1::RankReport::phase); };
    for (const auto end = platform::monotonic_time() + 60s; platform::monotonic_time() < end;
         platform::pause({}, 10ms)) {
      if (loop.call(count) == kRanks) return true;
    }
    return false;
  };
  EXPECT_TRUE(reaches(v1::RankOrder::PREPARE, v1::RankReport::PREPARED));
  EXPECT_TRUE(reaches(v1::RankOrder::STOP, v1::RankReport::ENDED));
  EXPECT_EQ(std::pair(executor.starts.load(), executor.stops.load()), std::pair(kRanks, kRanks));
  EXPECT_TRUE(reaches(v1::RankOrder::REMOVE, v1::RankReport::REMOVED));
  loop.stop();
}

}  // namespace
}  // namespace sparkd::test
