#include "core/health/progress_tracker.h"

#include "core/fabric/network.h"
#include "core/text/sizes.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

TEST(ProgressTracker, CountsBytesAndCachesAsProgressButNoCpuTime) {
  ProgressTracker pulse(0s);
  WorkSample work;
  const auto quiet_after = [&](std::chrono::seconds now) {
    work.cpu += 2s;
    pulse.note_work(work, now);
    return pulse.vitals(now).quiet_ms();
  };
  EXPECT_EQ(quiet_after(0s), 0U);
  work.disk_bytes = work.read_bytes = 50'000;
  EXPECT_EQ(quiet_after(2s), 2000U);
  work.disk_bytes += 2 * kMiB;
  EXPECT_EQ(quiet_after(4s), 0U);
  EXPECT_EQ(quiet_after(6s), 2000U);
  work.caches = 1;
  EXPECT_EQ(quiet_after(8s), 0U);
  EXPECT_EQ(pulse.vitals(60s).quiet_ms(), 0U) << "an agent that has stalled knows nothing";
  EXPECT_EQ(quiet_after(60s), 0U);
}

TEST(ProgressTracker, TellsADeadlockFromAPrefillByPower) {
  using enum WorkSample::Gpu;
  const v1::Inventory spark = ideal_sparks(1).front().inventory;
  const auto state = [&](double use, double watts) {
    v1::NvmlSample nvml;
    nvml.add_gpus()->set_utilization_ratio(use);
    nvml.mutable_gpus(0)->set_power_watts(watts);
    return gpu_state(spark, nvml);
  };
  EXPECT_EQ(state(0.96, 22), kSpinning);
  EXPECT_EQ(state(0.96, 46), kBusyOrUnknown);
  EXPECT_EQ(state(0, 10), kIdle);
  EXPECT_EQ(gpu_state(spark, {}), kBusyOrUnknown);
}

TEST(Clients, AReplyFlowsAndAPollDoesNot) {
  const ClientSockets before{{1, {.sent_bytes = 1000, .sent_segments = 5, .received_segments = 1}}};
  EXPECT_TRUE(client_activity(before, {{1, {1200, 6, 1}}}).flowing) << "one more token";
  EXPECT_TRUE(client_activity({}, {{2, {4000, 20, 1}}}).flowing) << "a new stream";
  EXPECT_FALSE(client_activity(before, before).flowing);
  EXPECT_FALSE(client_activity(before, {{1, {1200, 7, 2}}}).flowing) << "/health";
  EXPECT_FALSE(client_activity({}, {{2, {60'000, 42, 1}}}).flowing) << "/metrics";
}

TEST(ProgressTracker, AsksForAPromptOnlyOnceAClientHasWaitedInVain) {
  const auto first_prompt = [](bool waits, bool works) {
    ProgressTracker pulse(0s);
    for (auto now = 0s; now < 1h; now += 2s) {
      pulse.note_work({.cpu = works ? now : 0s, .clients = {.connected = true, .waiting = waits}}, now);
      if (pulse.wants_prompt(10s, now)) return now;
    }
    return std::chrono::seconds::max();
  };
  EXPECT_EQ(first_prompt(false, false), std::chrono::seconds::max());
  EXPECT_EQ(first_prompt(true, false), 10s);
  EXPECT_EQ(first_prompt(true, true), 300s);
}

TEST(ProgressTracker, RemembersAClientThatGaveUpOnlyWhileTheEngineSpins) {
  for (const bool spins : {true, false}) {
    ProgressTracker pulse(0s);
    for (auto now = 0s; now <= 400s; now += 2s)
      pulse.note_work({.cpu = spins ? now : std::min(now, 60s), .clients = {.waiting = now < 60s}}, now);
    EXPECT_EQ(pulse.wants_prompt(10s, 400s), spins);
  }
}

}  // namespace
}  // namespace sparkd::test
