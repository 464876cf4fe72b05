// The simulation of an owner who switches between two profiles. They do not fit on their node together, they want the
// same ports, and both have the deployment `shared`, each with a revision of its own.
#include "core/control/profiles.h"

#include "core/reconcile/profile_wait.h"
#include "tests/core/control/simulation/sim_cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

class DayAndNight : public SimCluster {
 public:
  DayAndNight(uint64_t seed, Tally& counts) : SimCluster(seed, counts) {
    faulty_steps = 320;
    faulty = false;
    come_to_rest();
    deploy("big", "big", "replicas: 2", 0.7);
    deploy("shared", "day", "replicas: 1", 0.1);
    profiles_[0] = must(make_profile(cluster, *this, "day"));
    must(loop->apply(must(stop_deployment(cluster, "big"))));
    come_to_rest();
    deploy("a", "a", "replicas: 1", 0.3);
    deploy("b", "b", "replicas: 1", 0.3);
    deploy("shared", "night", "replicas: 1", 0.2);
    deploy("sleeper", "sleeper", "on_demand: true", 0.1);
    profiles_[1] = must(make_profile(cluster, *this, "night"));
    faulty = true;
  }

 protected:
  bool is_wanted(const std::string& /*attempt*/) const override { return false; }

  void give_an_order() override {
    const v1::Profile& profile = profiles_.at(dice.below(2));
    if (dice.percent(20)) {
      const std::string& name = profile.members(static_cast<int>(dice.below(profile.members_size()))).name();
      const Result<Decision> end = dice.percent(50) ? stop_deployment(cluster, name) : remove_deployment(cluster, name);
      if (end && commit(end->changes)) last_ = {};
      return;
    }
    const Result<ProfileUse> use = use_profile(cluster, *this, profile);
    if (!use || !commit(use->decision.changes)) return;
    last_ = {&profile, use->members};
    for (const auto& [name, workload] : cluster.workloads) {
      if (const v1::Group* group = serving_group(workload)) last_.serving[name] = group->attempt().id();
      if (find_group(workload, v1::Group::TARGET) != nullptr) last_.deployments.push_back(name);
    }
  }

  void inspect(const Change& change) override {
    for (const v1::Group& group : change.workload.groups()) {
      require(!awaits_profile(group.attempt()) || group.attempt().reached() == v1::Attempt::PREPARING,
              "an attempt was released before its profile was prepared");
    }
    for (const v1::Event& event : ordering_ || last_.profile == nullptr ? std::vector<v1::Event>() : change.events) {
      if (contains(event.message(), "its profile is called off")) last_.called_off = true;
      if (has_type(event, EventType::kStop) || contains(event.message(), "takes over")) require_prepared();
    }
  }

  void check_outcome() override {
    for (const auto& [name, workload] : cluster.workloads) {
      for (const v1::Group& group : workload.groups())
        require(!awaits_profile(coming_attempt(group)), "a switch never ended");
    }
    for (const std::string& name : last_.deployments)
      require(find_target(cluster, name).has_value(), "a switch has deleted a deployment");
    if (last_.called_off) {
      for (const auto& [name, attempt] : last_.serving)
        require(doomed.contains(attempt) || running(name).contains(attempt), "a switch that failed cost what served");
      ++tally["called-off"];
    } else if (last_.profile != nullptr) {
      require_only(*last_.profile, false);
      ++tally["switched"];
    }
    const v1::Profile& profile = profiles_.at(dice.below(2));
    require(commit(must(use_profile(cluster, *this, profile)).decision.changes), "a switch was not stored");
    last_ = {};
    come_to_rest();
    require_only(profile, true);
    require(is_in_use(cluster, *this, profile), "a profile that serves is not in use");
    require(must(use_profile(cluster, *this, profile)).decision.changes.empty(), "a second use changes something");
  }

 private:
  struct Order {
    const v1::Profile* profile = nullptr;
    std::map<std::string, v1::IntentReply> members;
    std::map<std::string, std::string> serving;  // The attempts at that time, by workload.
    Strings deployments;
    bool called_off = false;
  };

  void deploy(const std::string& name, const std::string& mark, const std::string& settings, double fraction) {
    v1::DeployRequest request =
        request_of(name, mark, fmt::format("{}, max_restarts: {}", settings, kBudget), fraction);
    request.set_may_sleep(true);
    for (const char* node : {"spark-1", "spark-2"}) request.mutable_bundle()->mutable_options()->add_nodes(node);
    must(loop->apply(must(run_deployment(cluster, *this, request))));
    come_to_rest();
  }

  bool commit(const std::vector<Change>& changes) {
    ordering_ = true;
    const bool acknowledged = loop->commit(changes).has_value();
    ordering_ = false;
    return acknowledged;
  }

  void require_prepared() {
    for (const auto& [name, reply] : last_.members) {
      if (reply.unchanged()) continue;
      const v1::RankReport* report = cluster.report(must(find_target(cluster, name))->nodes(0), reply.attempt());
      require(report != nullptr && report->phase() == v1::RankReport::PREPARED,
              "what served was stopped before the profile was prepared");
    }
  }

  // A member that was harmed after its release may be left failed.
  void require_only(const v1::Profile& profile, bool all_serve) {
    for (const auto& [name, workload] : cluster.workloads) {
      const auto member = std::ranges::find(profile.members(), name, &v1::Profile::Member::name);
      if (member == profile.members().end() || member->asleep())
        require(serving_group(workload) == nullptr, "a deployment serves that the profile does not have");
    }
    for (const v1::Profile::Member& member : profile.members()) {
      const v1::Group& target = *must(find_target(cluster, member.name()));
      const auto& env = member.revision().launch().env();
      require(mark_of(member.name()) == std::ranges::find(env, "MARK", &v1::Variable::name)->value(),
              "a member has another revision than was saved");
      require(member.asleep() || running(member.name()).size() == 1 || (!all_serve && target.attempt().has_fault()),
              "a member does not serve");
    }
  }

  std::array<v1::Profile, 2> profiles_;
  Order last_;  // Empty if another order has come since.
  bool ordering_ = false;
};

TEST(Simulation, SwitchesProfilesThroughFaults) {
  simulate<DayAndNight>(schedule_count() / 10, "switched called-off kept drain removed");
}

}  // namespace
}  // namespace sparkd::test
