#pragma once

#include "core/control/rollout.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/status.h"
#include "core/reconcile/timers.h"
#include "tests/support/controller.h"
#include "tests/support/results.h"

namespace sparkd::test {

// Three Sparks whose agents obey at once, and whose engines load when they are told to.
class ObedientCluster : public ::testing::Test {
 protected:
  ObedientCluster() {
    for (auto& [id, view] : cluster.nodes) view.silence = std::chrono::seconds(0);
  }

  void order(const Result<core::Decision>& decision) {
    must(controller.loop->apply(must(decision)));
    obey(false);
  }
  void run(const std::string& mark, int replicas, bool rolls_back = false) {
    v1::DeployRequest request = request_of("m", mark, fmt::format("replicas: {}", replicas));
    request.set_rolls_back(rolls_back);
    order(core::run_deployment(cluster, controller, request));
  }
  void roll_back_to(uint32_t number = 0) {
    order(core::roll_back_deployment(cluster, controller, "m", number));
    load_all();
  }

  // The engines that are loading become ready, or fail if they are `broken`.
  void load() { obey(true); }
  void load_all() {
    for (int turn = 0; turn < 8; ++turn) load();
  }

  // The replica's engine exits, and the pause before its restart passes.
  void crash(const std::string& name, v1::Ending ending = v1::CRASH) {
    v1::RankReport& report = reports_.at(must(core::find_target(cluster, name))->attempt().id());
    report.set_phase(v1::RankReport::ENDED);
    report.set_ending(ending);
    report.mutable_fault()->set_cause("it broke");
    for (int second = 0; second < 30; ++second) {
      obey(false);
      core::advance_timers(cluster, std::chrono::seconds(1));
    }
  }

  // Each replica's mark, and its phase unless that is `ready`.
  core::Strings replicas() {
    core::Strings all;
    for (const std::string& name : core::replicas_of(cluster, "m")) {
      const v1::Phase phase = status(name).phase();
      all.push_back(controller.mark_of(name) + (phase == v1::Phase::READY ? "" : " " + v1::Phase_Name(phase)));
    }
    return all;
  }
  v1::WorkloadStatus status(const std::string& name = "m") {
    return core::workload_status(cluster, cluster.workloads.at(name), 0);
  }

  MemoryController controller{cluster_of(3)};
  core::Cluster& cluster = controller.cluster;
  bool slow_to_prepare = false;
  std::set<std::pair<std::string, std::string>> broken;  // Replicas and marks.

 private:
  void obey(bool loads) {
    constexpr std::array kReached{v1::RankReport::PREPARED, v1::RankReport::RUNNING, v1::RankReport::ENDED,
                                  v1::RankReport::REMOVED};
    for (auto& [attempt, report] : reports_) {
      if (!loads || report.phase() != v1::RankReport::RUNNING) continue;
      const bool fails = broken.contains({report.workload(), controller.mark_of(report.workload())});
      report.set_phase(fails ? v1::RankReport::ENDED : v1::RankReport::READY);
      if (fails) report.mutable_fault()->set_cause("it broke");
    }
    for (int round = 0; round < 6; ++round) {
      for (auto& [id, view] : cluster.nodes) {
        view.report.clear_ranks();
        for (const v1::DesiredState desired = core::desired_state(id, cluster);
             const v1::RankOrder& order : desired.orders()) {
          v1::RankReport& report = reports_[order.attempt()];
          report.set_attempt(order.attempt());
          if (order.has_spec()) report.set_workload(order.spec().workload());
          if (!slow_to_prepare || !order.has_spec())
            report.set_phase(std::max(report.phase(), kReached.at(order.goal())));
          *view.report.add_ranks() = report;
        }
      }
      controller.loop->settle();
    }
  }

  std::map<std::string, v1::RankReport> reports_;  // By attempt.
};

}  // namespace sparkd::test
