#include "core/experiments/tuning.h"

#include "core/model/tuned.h"
#include "core/report/json.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using core::Json;

v1::Tuning tuning_of(int configs) {
  Json plan{{"name", "E=1,N=1,device_name=X.json"},
            {"dtype", "auto"},
            {"triton_version", "3.6.0"},
            {"sound", 0},
            {"batch_sizes", {64, 1}}};
  for (int number = 1; number <= configs; ++number)
    plan["configs"].push_back(
        {{"BLOCK_SIZE_M", number}, {"BLOCK_SIZE_N", 1}, {"BLOCK_SIZE_K", 1}, {"GROUP_SIZE_M", 1}});
  v1::Tuning tuning;
  must(core::read_tuning_plan(plan.dump(), tuning));
  return tuning;
}

// Node b is half as fast. A journal may end after any result, in the middle of a line.
TEST(TuningProgress, WhateverIsCutShortEachTimingIsMadeOnceAndTheOptimumWins) {
  for_all(
      [] {
        const int count = *rc::gen::inRange(2, 150);
        const int best = *rc::gen::inRange(0, count);
        const int failing = (best + *rc::gen::inRange(1, count)) % count;
        v1::Tuning tuning = tuning_of(count);
        std::set<std::pair<int, int>> timed;
        std::map<std::string, Json> requests;
        while (!core::is_timed(tuning)) {
          RC_ASSERT(!core::tuned_content(tuning));
          for (const char* node : {"a", "b"}) {
            auto shard = core::takes_shard(tuning, node) ? core::next_shard(tuning, node, 2) : std::nullopt;
            if (!shard) continue;
            shard->set_job(node);
            requests[node] = Json::parse(core::begin_shard(tuning, *shard, node));
          }
          RC_ASSERT(!tuning.shards().empty());
          const std::string node = tuning.shards(*rc::gen::inRange(0, tuning.shards_size())).node();
          std::string journal;
          int left = *rc::gen::inRange(1, 80);
          for (const Json& task : requests[node]["tasks"]) {
            const int config = task["config"];
            for (const int batch : task["batches"]) {
              if (left-- <= 0) break;
              RC_ASSERT(requests[node]["final"] == true || timed.emplace(config, batch).second);
              const int micros = (100 + std::abs(config - best)) * (node == "b" ? 2 : 1);
              journal += (config == failing ? Json{{"config", config}, {"failure", "x"}}
                                            : Json{{"config", config}, {"batch", batch}, {"micros", micros}})
                             .dump() +
                         "\n";
            }
          }
          core::end_shard(tuning, node, journal + R"({"config": 0, "ba)", {});
        }
        const std::string content = must(core::tuned_content(tuning));
        RC_ASSERT(core::check_tuned_file(tuning.file_name(), content).has_value());
        RC_ASSERT(Json::parse(content)["64"]["BLOCK_SIZE_M"].get<int>() == best + 1);
      },
      60);
}

TEST(TuningProgress, AConfigThatTakesItsNodeDownTwiceIsSkipped) {
  v1::Tuning tuning = tuning_of(1);
  for (int round = 0; round < 2; ++round) {
    core::begin_shard(tuning, core::next_shard(tuning, "a", 1).value(), "a");
    core::end_shard(tuning, "", R"({"config": 0, "batch": 1})", {});
  }
  EXPECT_THAT(error_of(core::tuned_content(tuning)), HasSubstr("ended twice"));
}

TEST(TuningProgress, AnEntryMustAlsoRunAtTheSizesBesideIt) {
  v1::Tuning tuning = tuning_of(2);
  const std::string times = R"({"config": 0, "batch": 1, "refusal": "no"}
      {"config": 0, "batch": 64, "micros": 1}
      {"config": 1, "batch": 1, "micros": 9}
      {"config": 1, "batch": 64, "micros": 9})";
  for (int round = 0; round < 2; ++round) {
    core::begin_shard(tuning, core::next_shard(tuning, "a", 1).value(), "a");
    core::end_shard(tuning, "", times, {});
  }
  EXPECT_EQ(Json::parse(must(core::tuned_content(tuning)))["64"]["BLOCK_SIZE_M"], 2);
}

TEST(TuningProgress, TimeLeftFollowsThePaceAndTheNodes) {
  v1::Tuning tuning = tuning_of(50);
  core::begin_shard(tuning, core::next_shard(tuning, "a", 2).value(), "a");
  core::end_shard(tuning, "", R"({"config": 0, "batch": 1, "micros": 1, "seconds": 2})", {});
  for (const char* node : {"a", "b"}) core::begin_shard(tuning, core::next_shard(tuning, node, 2).value(), node);
  v1::ExperimentStatus status;
  core::add_progress(tuning, status);
  EXPECT_EQ(std::tuple(status.done(), status.total(), status.seconds_left()), std::tuple(1, 100, 99));
  EXPECT_EQ(tuning.shards(0).configs_size(), tuning.shards(1).configs_size());
}

}  // namespace
}  // namespace sparkd::test
