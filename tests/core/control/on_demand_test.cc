// The dispatcher, and the controller's decisions for it: drains, overlaps, loading and unloading.
#include "core/reconcile/serving.h"

#include "core/gateway/dispatcher.h"
#include "core/gateway/routing.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/timers.h"
#include "core/text/sizes.h"
#include "tests/support/cluster.h"
#include "tests/support/controller.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;
using Claim = Dispatcher::Ticket;

Routes routes_with(Route::State state, const Strings& backends) {
  Routes routes;
  routes.models["m"] = {"deployment", "m"};
  Route& route = routes.routes["m"] = {state, {}, "m is so", 60s};
  for (const std::string& id : backends) route.backends.push_back({id, id});
  return routes;
}

TEST(Dispatcher, BalancesByRequestsInFlightAndPassesOverWhatDoesNotAnswer) {
  Dispatcher dispatcher;
  dispatcher.set_routes(routes_with(Route::State::kReady, {"a", "b"}));
  std::vector<Claim> claims(6, Claim{"m"});
  const auto send = [&](size_t number, Dispatcher::Time now) {
    EXPECT_FALSE(dispatcher.dispatch(claims[number], now));
    return claims[number].backend->id;
  };
  EXPECT_EQ(send(0, 0s), "a");
  EXPECT_EQ(send(1, 0s), "b");
  dispatcher.leave(claims[1], 0s);
  EXPECT_EQ(send(2, 0s), "b");
  dispatcher.eject(claims[0], "refused", 0s);
  EXPECT_EQ(send(3, 0s), "b");
  EXPECT_EQ(send(4, 0s), "b");
  EXPECT_EQ(send(5, 2s), "a");
}

TEST(Dispatcher, AModelsOwnNameGoesOnlyToABackendThatHasIt) {
  Routes routes = routes_with(Route::State::kReady, {"old", "new"});
  for (Backend& it : routes.routes["m"].backends) it.models = {it.id};
  routes.models["old"] = {.route = "m", .engine_name = "old", .exactly = Route::State::kReady};
  routes.models["next"] = {.route = "m", .engine_name = "next", .exactly = Route::State::kStarting};
  Dispatcher dispatcher;
  dispatcher.set_routes(routes);
  std::vector<Claim> claims(3, Claim{"old"});
  for (Claim& claim : claims) {
    EXPECT_FALSE(dispatcher.dispatch(claim, 0s));
    EXPECT_EQ(claim.backend->id, "old");
  }
  Claim early{"next"};
  EXPECT_FALSE(dispatcher.dispatch(early, 0s));
  EXPECT_TRUE(early.queued);
}

TEST(Dispatcher, FallingMemoryNeverKeepsALoneRequestOut) {
  Routes routes = routes_with(Route::State::kReady, {"a"});
  routes.routes["m"].backends[0].low_memory_node = "spark-1";
  Dispatcher dispatcher;
  dispatcher.set_routes(routes);
  Claim first{"m"};
  Claim second{"m"};
  EXPECT_FALSE(dispatcher.dispatch(first, 0s) || dispatcher.dispatch(second, 0s));
  EXPECT_TRUE(first.backend && second.queued);
  EXPECT_EQ(dispatcher.dispatch(second, 5s).value().status, 429U);
}

TEST(Dispatcher, GivesUpOnBackendsThatAllTimeOut) {
  Dispatcher dispatcher;
  dispatcher.set_routes(routes_with(Route::State::kReady, {"a", "b"}));
  Claim claim{"m"};
  std::optional<Refusal> refusal;
  for (auto now = 0s; now < 30s && !(refusal = dispatcher.dispatch(claim, now));)
    dispatcher.eject(claim, "timed out", now += 5s);
  EXPECT_EQ(refusal.value_or(Refusal()).code, "unreachable");
}

TEST(Dispatcher, AQueueIsBoundedInLengthAndInTime) {
  Dispatcher dispatcher;
  dispatcher.set_routes(routes_with(Route::State::kStarting, {}));
  std::vector<Claim> claims(Dispatcher::kMaxQueueLength + 1, Claim{"m"});
  for (size_t at = 0; at < Dispatcher::kMaxQueueLength; ++at) ASSERT_FALSE(dispatcher.dispatch(claims[at], 0s));
  EXPECT_EQ(dispatcher.dispatch(claims.back(), 0s).value().status, 429);
  EXPECT_FALSE(dispatcher.dispatch(claims[0], 59s));
  EXPECT_EQ(dispatcher.dispatch(claims[0], 60s).value().status, 503);
  EXPECT_EQ(dispatcher.usage(60s).of("m").waiting, Dispatcher::kMaxQueueLength - 1);
}

TEST(Dispatcher, ItsCountsAreThoseOfItsClaimsWhateverTheRoutesDo) {
  for_all([] {
    Dispatcher dispatcher;
    std::vector<Claim> claims(5, Claim{"m"});
    Dispatcher::Time now{};
    for (const int step : *rc::gen::container<std::vector<int>>(rc::gen::resize(100, rc::gen::inRange(0, 20)))) {
      Claim& claim = claims[step % 5];
      now += 700ms;
      if (step < 5) dispatcher.dispatch(claim, now);
      if (step >= 5 && step < 10) dispatcher.leave(claim, now);
      if (step >= 10 && step < 15 && claim.backend) dispatcher.eject(claim, "", now);
      if (step == 15) dispatcher.set_routes({});
      if (step > 15)
        dispatcher.set_routes(routes_with(step == 16 ? Route::State::kStarting : Route::State::kReady,
                                          step == 16 ? Strings() : Strings{std::to_string(step), "x"}));
      std::map<std::string, uint32_t> requests;
      for (const Claim& it : claims) {
        if (it.backend) ++requests[it.backend->attempt];
      }
      RC_ASSERT(dispatcher.usage(now).requests == requests);
      RC_ASSERT(dispatcher.usage(now).of("m").waiting == std::ranges::count(claims, true, &Claim::queued));
    }
  });
}

// One Spark of 120 GiB, whose agent obeys at once, and whose engines load when they are told to.
class OnOneSpark {
 public:
  OnOneSpark() { settle(); }

  static v1::Launch launch(double fraction, size_t port) {
    v1::Launch made = launch_of(1, port);
    made.set_command(fmt::format("vllm serve m --gpu-memory-utilization {}", fraction));
    return made;
  }

  Start start_of(const std::string& name) {
    return
        [this, name, made = inputs()](const Cluster& it) { return start_workload(it, name, launches.at(name), made); };
  }

  void run(const std::string& name, const v1::Launch& what) {
    launches[name] = what;
    apply(cluster, must(run_workload(cluster, name, what, inputs())).change.value());
    settle();
  }

  void add_sleeper(const std::string& name, double fraction) {
    launches[name] = launch(fraction, 8000 + launches.size());
    apply(cluster, must(store_asleep(cluster, name, launches[name], inputs())).change.value());
    cluster.workloads[name].mutable_serving()->set_on_demand(true);
    settle();
  }

  void settle() {
    for (bool changed = true; std::exchange(changed, false);) {
      obey();
      for (const auto& [name, workload] : std::map(cluster.workloads)) {
        const std::optional<Change> change = reconcile(workload, cluster);
        if (change) apply(cluster, *change);
        changed = changed || change;
      }
    }
  }

  void load() {
    for (auto& [attempt, phase] : phases_) phase = phase == v1::RankReport::RUNNING ? v1::RankReport::READY : phase;
    settle();
  }

  Holds take_turn(std::chrono::seconds after = 0s) {
    for (auto passed = -1s; passed < after; passed += 1s) advance_timers(cluster, passed < 0s ? 0s : 1s);
    const Turn turn = next_turn(cluster, [&](const std::string& name) { return start_of(name); });
    for (const Change& change : turn.changes) apply(cluster, change);
    settle();
    return turn.holds;
  }

  Strings running() const {
    Strings names;
    for (const auto& [name, workload] : cluster.workloads) {
      for (const v1::Group& group : workload.groups()) {
        if (is_up(group.attempt().id())) names.push_back(fmt::format("{}{}", name, group.revision()));
      }
    }
    return names;
  }

  const v1::Group& target(const std::string& name) const { return *must(find_target(cluster, name)); }
  DeploymentUsage& use(const std::string& name) { return cluster.usage.deployments[name]; }
  AttemptInputs inputs() {
    const std::string id = std::to_string(++starts_);
    return {"g" + id, "a" + id};
  }

  Cluster cluster = cluster_of(1);
  std::map<std::string, v1::Launch> launches;
  std::string doomed;  // This attempt fails once it is released.
  double taken = 0;    // Of the memory.

 private:
  bool is_up(const std::string& attempt) const {
    return phases_.contains(attempt) && phases_.at(attempt) >= v1::RankReport::RUNNING &&
           phases_.at(attempt) <= v1::RankReport::READY;
  }

  void obey() {
    constexpr std::array kReached{v1::RankReport::PREPARED, v1::RankReport::RUNNING, v1::RankReport::ENDED,
                                  v1::RankReport::REMOVED};
    const v1::DesiredState desired = desired_state("spark-1", cluster);
    for (const v1::RankOrder& order : desired.orders())
      phases_[order.attempt()] = std::max(phases_[order.attempt()], kReached.at(order.goal()));
    v1::NodeReport& report = cluster.nodes.at("spark-1").report;
    report.clear_ranks();
    taken = 0;
    for (const auto& [name, workload] : cluster.workloads) {
      for (const v1::Group& group : workload.groups()) {
        const std::string& attempt = group.attempt().id();
        v1::RankReport& rank = *report.add_ranks();
        if (attempt == doomed && is_up(attempt)) phases_[attempt] = v1::RankReport::ENDED;
        if (attempt == doomed) rank.mutable_fault()->set_cause("it broke");
        rank.set_attempt(attempt);
        rank.set_phase(phases_[attempt]);
        taken += is_up(attempt) ? group.attempt().plan().demand().fraction() : 0;
      }
    }
    report.mutable_health()->set_memory_total_bytes(120 * kGiB);
    report.mutable_health()->set_memory_available_bytes(static_cast<uint64_t>(std::max(0.0, 0.97 - taken) * 120) *
                                                        kGiB);
  }

  std::map<std::string, v1::RankReport::Phase> phases_;
  int starts_ = 0;
};

class Serving : public ::testing::Test, public OnOneSpark {};  // NOLINT(misc-multiple-inheritance)

TEST_F(Serving, AStopIsHeldBackForRequestsUntilItsLimit) {
  run("a", launch(0.5, 8000));
  load();
  cluster.usage.requests[target("a").attempt().id()] = 1;
  apply(cluster, must(stop_workload(cluster, "a")).change.value());
  take_turn(299s);
  EXPECT_THAT(running(), ElementsAre("a1"));
  EXPECT_EQ(routes_of(cluster, {}, {}, {}).routes.at("a").state, Route::State::kDown);
  take_turn(1s);
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(Serving, AnUpdateOverlapsOnlyIfItIsInUseAndMemoryAndPortsAllow) {
  const auto overlaps = [](bool in_use, double fraction, size_t port) {
    OnOneSpark spark;
    spark.run("a", launch(fraction, 8000));
    spark.load();
    if (in_use) spark.use("a").since_last_request = 1s;
    spark.run("a", launch(fraction, port));
    const bool both = spark.running().size() == 2;
    spark.load();
    EXPECT_THAT(spark.running(), ElementsAre("a2"));
    return both;
  };
  EXPECT_TRUE(overlaps(true, 0.4, 8001));
  EXPECT_FALSE(overlaps(false, 0.4, 8001));
  EXPECT_FALSE(overlaps(true, 0.5, 8001));
  EXPECT_FALSE(overlaps(true, 0.4, 8000));
}

TEST_F(Serving, TheOneThatServesOutlastsUpdatesThatFailOrAreOvertaken) {
  run("a", launch(0.3, 8000));
  load();
  use("a").since_last_request = 1s;
  run("a", launch(0.3, 8001));
  run("a", launch(0.3, 8002));
  EXPECT_THAT(running(), ElementsAre("a1", "a3"));
  doomed = target("a").attempt().id();
  settle();
  EXPECT_THAT(running(), ElementsAre("a1"));
  EXPECT_EQ(routes_of(cluster, {}, {}, {}).routes.at("a").backends.at(0).url.port, 8000);
}

TEST_F(Serving, ARequestEvictsTheLeastRecentlyUsedAndNoMore) {
  for (const char* name : {"a", "b", "c"}) {
    add_sleeper(name, 0.4);
    use(name).waiting = 1;
    take_turn(5s);
    load();
    use(name) = {.since_last_request = name == std::string("a") ? 1s : 2s};
    take_turn(5s);
  }
  EXPECT_THAT(running(), ElementsAre("a1", "c1"));
}

void set_idle_timeout(v1::Workload& workload, uint32_t seconds) {
  v1::Serving& serving = *workload.mutable_groups(0)->mutable_outcome()->mutable_serving();
  serving.set_on_demand(true);
  serving.set_idle_timeout_s(seconds);
  settle_settings(workload);
}

TEST_F(Serving, AnIdleTimeoutCountsAnewAfterAnUpdateIsCalledOff) {
  run("a", launch(0.3, 8000));
  load();
  set_idle_timeout(cluster.workloads["a"], 30);
  use("a").since_last_request = 1s;
  run("a", launch(0.3, 8001));
  use("a") = {};
  take_turn(100s);
  apply(cluster, keep_predecessor(cluster, "a").change.value());
  take_turn(29s);
  EXPECT_THAT(running(), ElementsAre("a1"));
  take_turn(1s);
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(Serving, ANewIdleTimeoutCountsFromWhenItIsSet) {
  run("a", launch(0.3, 8000));
  load();
  take_turn(100s);
  for (const uint32_t seconds : {60U, 30U}) {
    set_idle_timeout(cluster.workloads["a"], seconds);
    take_turn(std::chrono::seconds(seconds - 1));
    EXPECT_THAT(running(), ElementsAre("a1")) << seconds;
  }
  take_turn(1s);
  EXPECT_THAT(running(), IsEmpty());
}

TEST_F(Serving, ABusyModelIsPausedAfterItsTurnAndEvictedOnlyOnceIdle) {
  for (const char* name : {"a", "b"}) add_sleeper(name, 0.7);
  use("a").waiting = 1;
  take_turn();
  load();
  cluster.workloads["a"].set_last_start_seconds(30);
  use("a") = {};
  cluster.usage.requests[target("a").attempt().id()] = 1;
  use("b").waiting = 1;
  EXPECT_THAT(take_turn(29s).paused, IsEmpty());
  EXPECT_THAT(take_turn(1s).paused, ElementsAre("a"));
  use("a") = {.in_flight = 5, .waiting = 3};  // As with another replica.
  cluster.usage.requests.clear();
  cluster.usage.busy = {"a"};
  take_turn(1s);
  EXPECT_THAT(running(), ElementsAre("a1"));
  cluster.usage.busy.clear();
  take_turn();
  EXPECT_THAT(running(), ElementsAre("b1"));
}

TEST_F(Serving, NoRequestWakesWhatHasTakenTheMachineDownTwice) {
  add_sleeper("a", 0.7);
  EXPECT_TRUE(may_wake(cluster, cluster.workloads.at("a")));
  cluster.workloads.at("a").mutable_groups(0)->mutable_recovery()->set_strikes(2);
  EXPECT_FALSE(may_wake(cluster, cluster.workloads.at("a")));
}

TEST(OnDemand, AModelThatFailsIsRestartedUnlessAnotherHasItsRoom) {
  const auto is_restarted = [](double fraction) {
    MemoryController controller(cluster_of(1));
    Cluster& cluster = controller.cluster;
    cluster.nodes.at("spark-1").silence = 0s;
    cluster.nodes.at("spark-1").report.mutable_inventory()->set_gpu_model("NVIDIA L4");
    for (const char* name : {"a", "b"})
      must(controller.loop->apply(must(run_deployment(cluster, controller, request_of(name, name, "")))));
    for (auto& [name, workload] : cluster.workloads) {
      workload.mutable_serving()->set_on_demand(true);
      workload.mutable_groups(0)->mutable_attempt()->mutable_plan()->mutable_demand()->set_fraction(fraction);
    }
    v1::Group& failed = *cluster.workloads.at("a").mutable_groups(0);
    failed.mutable_attempt()->set_stage(v1::Attempt::ENDED);
    failed.mutable_attempt()->add_ended_on("spark-1");
    failed.mutable_recovery()->set_pending(true);
    for (int second = 0; second < 30; ++second) {
      advance_timers(cluster, 1s);
      controller.loop->settle();
    }
    EXPECT_FALSE(must(find_target(cluster, "a"))->recovery().pending());
    return is_active(*must(find_target(cluster, "a")));
  };
  EXPECT_TRUE(is_restarted(0.4));
  EXPECT_FALSE(is_restarted(0.6));
  EXPECT_FALSE(is_restarted(0)) << "vLLM's default fraction";
}

TEST(Aliases, OneThatIsPointedElsewhereIsAnotherBackend) {
  const auto backend_for = [](const char* url) {
    GatewayConfig directory;
    directory.aliases["far"].set_url(url);
    return routes_of({}, directory, {}, {}).routes.at("alias far").backends.at(0).id;
  };
  EXPECT_NE(backend_for("http://old"), backend_for("https://new"));
}

TEST_F(Serving, WhatIsNotOnDemandIsNeverEvicted) {
  add_sleeper("a", 0.7);
  run("pinned", launch(0.7, 9000));
  load();
  use("a") = {.waiting = 1, .longest_wait = 5s};
  EXPECT_THAT(take_turn(100s).refused.at("a").cause, HasSubstr("the deployment pinned"));
  EXPECT_THAT(running(), ElementsAre("pinned1"));
}

TEST(OnDemand, UnderAnyDemandMemoryIsNeverOverdrawnNoRequestIsCutAndNoneStarves) {
  for_all(
      [] {
        OnOneSpark spark;
        const Strings names{"a", "b", "c", "d"};
        for (const std::string& name : names) spark.add_sleeper(name, *rc::gen::element(0.2, 0.4, 0.8));
        const auto asks =
            *rc::gen::container<std::vector<size_t>>(rc::gen::resize(100, rc::gen::inRange<size_t>(0, 6)));
        for (size_t step = 0; step < std::min<size_t>(asks.size(), 25) + 20; ++step) {
          if (step < std::min<size_t>(asks.size(), 25) && asks[step] < names.size())
            ++spark.use(names[asks[step]]).waiting;
          const Holds holds = spark.take_turn(1s);
          RC_ASSERT((spark.taken < 0.97 && holds.refused.empty()));
          for (const std::string& name : names)
            RC_ASSERT((spark.use(name).in_flight == 0 || has(spark.running(), name + "1")));
          spark.load();
          const Routes routes = routes_of(spark.cluster, {}, {}, holds);
          spark.cluster.usage.requests.clear();
          for (const std::string& name : names) {
            DeploymentUsage& use = spark.use(name);
            use.in_flight = routes.routes.at(name).backends.empty() ? 0 : std::exchange(use.waiting, 0);
            if (use.in_flight > 0) spark.cluster.usage.requests[spark.target(name).attempt().id()] = use.in_flight;
            use.longest_wait = use.waiting > 0 ? use.longest_wait + 1s : 0s;
          }
        }
        for (const std::string& name : names) RC_ASSERT(spark.use(name).waiting == 0U);
      },
      60);
}

TEST(Expose, GatewayBindsLoopbackOrSaysWhyItCannot) {
  const std::string expose = "\nsparkd: {expose: gateway}";
  EXPECT_EQ(Request("command: vllm serve m --host 0.0.0.0" + expose).command(), "vllm serve m --host 127.0.0.1");
  EXPECT_EQ(Request("command: vllm serve m" + expose).plan().endpoint(), "http://127.0.0.1:8000");
  EXPECT_THAT(Request("runtime: generic\ncontainer: x\ncommand: ./server" + expose).error(),
              HasSubstr("--host {host}"));
  EXPECT_THAT(Request("command: vllm serve m" + expose).args({"--host", "0.0.0.0"}).error(),
              HasSubstr("no host of your own"));
}

TEST_F(Serving, AnEngineOfAnOlderAgentIsKnownByItsCommandsNames) {
  v1::Launch named = launch_of(1);
  named.set_command("vllm serve m --served-model-name x y --dtype auto");
  run("a", named);
  load();
  EXPECT_THAT(routes_of(cluster, {}, {}, {}).routes.at("a").backends.at(0).models, ElementsAre("x", "y"));
}

}  // namespace
}  // namespace sparkd::test
