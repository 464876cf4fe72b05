#include "core/diagnosis/clues.h"
#include "core/diagnosis/first_cause.h"
#include "core/diagnosis/signatures.h"
#include "core/fabric/network.h"
#include "core/guard/rule.h"
#include "core/health/log_progress.h"
#include "core/health/progress_tracker.h"
#include "core/report/webhook.h"
#include "core/text/url.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

TEST(LogProgress, IgnoresWhatAHungEngineStillPrints) {
  const std::vector<std::pair<const char*, const char*>> repeats{
      {"INFO 12-26 10:00:00 [a.py:1] Loading", "INFO 12-27 10:01:07 [a.py:1] Loading"},
      {"[2026-12-26 10:00:00,123] Loading it", "[2026-12-26 10:00:10,456] Loading it"},
      {"No available shared memory broadcast block found in 60 seconds",
       "No available shared memory broadcast block found in 120 seconds"},
      {"INFO Waiting for creating a placement group of specs for 10 seconds",
       "INFO Waiting for creating a placement group of specs for 30 seconds"},
      {"WARNING try 1 of request cmpl-0123456789abcdef0123", "WARNING try 2 of request cmpl-fedcba98765432100123"},
      {"(autoscaler +7s) No node", "(autoscaler +1m42s) No node"},
      {"shards: 3/47 [00:10<01:00, 1.2s/it]", "shards: 3/47 [00:20<02:00, 2.4s/it]"}};
  LogProgress news;
  for (const auto& [first, again] : repeats) {
    EXPECT_TRUE(news.is_progress(first)) << first;
    EXPECT_FALSE(news.is_progress(again)) << again;
  }
  for (const char* routine :
       {R"(INFO: 10.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 200 OK)",
        R"([GIN] | 200 | 1ms | GET      "/v1/models")",
        "Engine 000: Avg prompt throughput: 0.0 tokens/s, Running: 3 reqs", "Added request abc.", ""})
    EXPECT_FALSE(news.is_progress(routine)) << routine;
  EXPECT_TRUE(news.is_progress("shards: 4/47 [00:30<02:00, 2.4s/it]"));
}

TEST(LogProgress, ATracebackIsNoProgress) {
  for (const std::string prefix : {"", "(APIServer pid=7) ERROR 12-26 10:00:00 [serving.py:9] "}) {
    LogProgress news;
    for (const char* line :
         {"----------------------------------------",
          "Exception occurred during processing of request from ('127.0.0.1', 40312)",
          "Traceback (most recent call last):", R"(  File "<frozen runpy>", line 88, in _run_code)",
          R"(  File "/usr/lib/python3.11/socketserver.py", line 834, in write)", "    self._sock.sendall(b)",
          "    ~~~~~~~~~~^^^^^^^^^^^", "BrokenPipeError: [Errno 32] Broken pipe",
          "During handling of the above exception, another exception occurred:", "asyncio.exceptions.CancelledError"})
      EXPECT_FALSE(news.is_progress(prefix + line)) << prefix << line;
    EXPECT_TRUE(news.is_progress(prefix + "Compiling a graph"));
  }
}

TEST(LogProgress, NoLineIsNewsTwiceRunning) {
  for_all([] {
    LogProgress news;
    const std::string line = text_from({"a", " ", "12:00:01", "WARNING", "7", "\xff", "[", "]", "\x1b[0m", "GET /"});
    news.is_progress(line);
    RC_ASSERT(!news.is_progress(line));
  });
}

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

TEST(PartialLine, GrowsWithABarAndNotWithLinesWrittenInPieces) {
  PartialLine line;
  for (const auto now : {0s, 5s}) {
    for (const char* piece : {"WARNING", " ", "waiting", "\n"}) EXPECT_FALSE(line.grows(piece, now));
  }
  EXPECT_FALSE(line.grows("\r 1%", 6s));
  EXPECT_TRUE(line.grows("\r 2%", 7s));
}

class Guarding : public ::testing::Test {
 protected:
  GuardDecision at(uint64_t mebibytes, MemoryReading reading = {}) {
    reading.time = now_ += 300ms;
    reading.available = mebibytes * kMiB;
    reading.floor = kGiB;
    return rule_.judge(reading);
  }

 private:
  GuardRule rule_;
  std::chrono::milliseconds now_{};
};

TEST_F(Guarding, WarnsBeforeItKillsAndKillsAgainOnlyIfMemoryStillFalls) {
  EXPECT_FALSE(at(1600).warn);
  const GuardDecision near = at(1500);
  EXPECT_TRUE(near.warn && !near.kill);
  EXPECT_TRUE(at(1000).kill);
  EXPECT_FALSE(at(800, {.victim_alive = true}).kill);
  EXPECT_FALSE(at(950).kill);
  EXPECT_FALSE(at(900).kill);
  EXPECT_TRUE(at(800).kill);
}

TEST_F(Guarding, LooksMoreOftenNearTheFloor) {
  EXPECT_EQ(at(9000).next_reading, 100ms);
  EXPECT_EQ(at(1050).next_reading, 5ms);
}

TEST_F(Guarding, KillsAheadOfASteadyFallThatWouldReachTheFloorWithinASecond) {
  uint64_t available = 9000;
  GuardDecision order;
  while (!order.kill) order = at(available -= 900);
  EXPECT_EQ(order.alarm, Alarm::kFalling);
  EXPECT_EQ(available, 2700U);
}

TEST_F(Guarding, LeavesAFastFallThatEndsWellAboveTheFloorAlone) {
  for (uint64_t available = 60'000; available >= 4000; available -= 2000) EXPECT_FALSE(at(available).kill) << available;
  EXPECT_FALSE(at(4000).kill);
}

TEST_F(Guarding, LeavesASlowFallOrOneStepDownAlone) {
  for (int reading = 0; reading < 10; ++reading) at(20'000);
  for (uint64_t available = 1900; available > 1200; available -= 30) EXPECT_FALSE(at(available).kill) << available;
}

TEST_F(Guarding, KillsForADriverErrorOnlyWhileMemoryFallsNearTheFloor) {
  at(20'000);
  EXPECT_FALSE(at(10'000, {.driver_error = true}).kill);
  EXPECT_FALSE(at(2560).kill);
  EXPECT_FALSE(at(2560, {.driver_error = true}).kill);
  const GuardDecision falling = at(2400);
  EXPECT_TRUE(falling.kill && falling.alarm == Alarm::kDriver);
}

TEST_F(Guarding, KillsForAStallNearTheFloor) {
  EXPECT_FALSE(at(20'000, {.thrashing = true}).kill);
  EXPECT_TRUE(at(2900, {.thrashing = true}).kill);
}

TEST(GuardRule, NeverKillsWhileMemoryStandsStillAboveTheUsualFloor) {
  for_all([] {
    GuardRule rule;
    const auto level = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(560, 4000)) * kMiB;
    for (auto now = 0ms; now < 20s; now += 50ms) {
      const uint64_t available = now < 2s ? 60 * kGiB : level + (*rc::gen::inRange<uint64_t>(0, 16) * kMiB);
      RC_ASSERT(!rule.judge({now, available, kDefaultFloor, false, *rc::gen::arbitrary<bool>()}).kill);
    }
  });
}

TEST_F(Guarding, BlamesNoRankForWhatWasShortBefore) {
  EXPECT_FALSE(at(500).kill);
  EXPECT_FALSE(at(490).kill);
  EXPECT_TRUE(at(300).kill);
}

TEST(GuardFloor, ARecipeCannotLowerWhatTheOwnerSet) {
  EXPECT_EQ(floor_for({}, {}), 512 * kMiB);
  EXPECT_EQ(floor_for({}, 0), 0U);
  EXPECT_EQ(floor_for(2 * kGiB, kGiB), 2 * kGiB);
  v1::GuardSample guard;
  guard.set_floor_bytes(2 * kGiB);
  v1::Supervision recipe;
  EXPECT_EQ(floor_on(guard, recipe), 2 * kGiB);
  recipe.set_memory_floor_bytes(0);
  EXPECT_EQ(floor_on(guard, recipe), 0U);
  guard.set_floor_is_set(true);
  EXPECT_EQ(floor_on(guard, recipe), 2 * kGiB);
  EXPECT_EQ(must(parse_floor("6 GB")), 6 * kGiB);
  EXPECT_THAT(error_of(parse_floor("6")), HasSubstr("6GB"));
}

struct Crash {
  // The first rank that is added is the one that was seen to fail. Each line comes with its second.
  Crash& rank(uint32_t number, const std::vector<std::pair<int64_t, std::string>>& lines) {
    v1::RankFailure& failure = *rank_failures.Add();
    failure.set_rank(number);
    failure.set_node(fmt::format("n{}", number));
    if (rank_failures.size() == 1) failure.mutable_fault()->set_cause("the engine exited");
    std::vector<v1::LogLine> log;
    for (const auto& [second, text] : lines) {
      log.emplace_back().set_unix_ns(second * 1'000'000'000);
      log.back().set_text(text);
    }
    for (const v1::Clue& clue : find_clues(log)) *failure.add_clues() = clue;
    return *this;
  }
  Diagnosis cause() const { return find_first_cause(rank_failures); }

  google::protobuf::RepeatedPtrField<v1::RankFailure> rank_failures;
};

TEST(FirstCause, IsFoundOnAnotherRankThanTheOneThatExited) {
  const Diagnosis found = Crash()
                              .rank(0, {{9, "RuntimeError: Engine core initialization failed. See root cause above."}})
                              .rank(1, {{4, "loading"}, {5, "torch.OutOfMemoryError: CUDA out of memory."}, {6, "bye"}})
                              .cause();
  EXPECT_EQ(found.signature, "gpu-memory");
  EXPECT_EQ(found.ending, v1::OUT_OF_MEMORY);
  EXPECT_EQ(found.fault.place(), "rank 1 on n1");
  EXPECT_EQ(found.fault.cause(), "the GPU ran out of memory; then rank 0 on n0: the engine exited");
  EXPECT_THAT(found.fault.output(), ::testing::ElementsAre("loading", HasSubstr("CUDA out")));
}

TEST(FirstCause, IsNeitherAnAnswerToTheEndNorAnOldRequestsError) {
  const Diagnosis found = Crash()
                              .rank(1, {{1, "[a.py:1] ValueError: the prompt is too long"}, {500, "serving"}})
                              .rank(0, {{501, "[a.py:1] KeyError: 'peer'"}, {501, "Connection closed by peer"}})
                              .cause();
  EXPECT_EQ(found.fault.cause(), "the engine exited");
  EXPECT_EQ(found.fault.place(), "rank 1 on n1");
}

TEST(FirstCause, QuotesAnExceptionThatHasNoSignature) {
  const Diagnosis found =
      Crash().rank(0, {{1, "(Worker pid=7) ERROR [a.py:1] KeyError: 'w13'"}, {2, "EngineDeadError: x"}}).cause();
  EXPECT_EQ(found.fault.cause(), "the engine exited: its log shows KeyError: 'w13'");
}

TEST(FirstCause, IsTheReasonThatFollowsAValidationError) {
  const auto cause = [](const std::string& reason) {
    const std::string head = "(APIServer pid=1) pydantic_core._pydantic_core.ValidationError: 1 validation error for C";
    return Crash().rank(0, {{1, head}, {1, "(APIServer pid=1)   " + reason}}).cause().fault.cause();
  };
  EXPECT_EQ(cause("Value error, Unknown quantization method: x. [type=value_error, input_value=A(), input_type=A]"),
            "the engine exited: it refuses a setting: Unknown quantization method: x.");
  EXPECT_THAT(cause("Input should be at most 1 [type=less_than_equal, input_value=1.5, input_type=float]"),
              ::testing::EndsWith("it refuses a setting: Input should be at most 1"));
  EXPECT_THAT(cause("Value error, User-specified max_model_len (9) is greater than the derived max_model_len (8)"),
              HasSubstr("more than the model's configuration allows"));
}

TEST(Signatures, KnowTheLinesThatEnginesPrint) {
  const std::map<std::string, std::string> lines{
      {"free-memory",
       "ValueError: Free memory on device cuda:0 (74.9/142.5 GiB) on startup is less than desired GPU memory "
       "utilization (0.9"},
      {"heads", "Total number of attention heads (9) must be divisible by tensor parallel size (2)."},
      {"ray-memory", "1 worker(s) were killed due to the node running low on memory."},
      {"semaphores", "self._semlock = _multiprocessing.SemLock._rebuild(*state)"},
      {"worker-died", "RayWorkerProc rank=[1] died unexpectedly"},
      {"worker-stalled", "TimeoutError: RPC call to sample_tokens timed out."}};
  for (const auto& [id, line] : lines) EXPECT_EQ(Crash().rank(0, {{1, line}}).cause().signature, id);
  for (const Signature& it : signatures()) {
    EXPECT_EQ(find_signature(it.id), &it);
    EXPECT_TRUE(it.kind >= Signature::Kind::kException || *it.remedy != '\0') << it.id;
  }
}

TEST(WebhookPayload, KeepsAnEnginesTextFromBecomingMarkupOrAMention) {
  v1::Event event;
  event.set_type("failed");
  event.set_workload("demo");
  event.set_message("<!channel> ``` @everyone\r\nX: \xff " + std::string(5000, 'x'));
  EXPECT_THAT(webhook_payload(event, v1::Webhook::SLACK).body,
              AllOf(HasSubstr("&lt;!channel&gt;"), Not(HasSubstr("<!"))));
  const std::string discord = webhook_payload(event, v1::Webhook::DISCORD).body;
  EXPECT_THAT(discord, AllOf(HasSubstr(R"("allowed_mentions":{"parse":[]})"), HasSubstr("'' @everyone")));
  EXPECT_LT(discord.size(), 2000U);
  EXPECT_THAT(webhook_payload(event, v1::Webhook::NTFY).headers, ::testing::Each(Not(HasSubstr("X:"))));
  EXPECT_EQ(must(parse_url("https://me:pw@hooks.example:8443/T0/secret?x=1")).origin, "https://hooks.example:8443");
  EXPECT_EQ(guess_format("https://hooks.slack.com/services/x"), v1::Webhook::SLACK);
  EXPECT_FALSE(parse_url("file:///etc/passwd"));
}

}  // namespace
}  // namespace sparkd::test
