#include "core/reconcile/exposure.h"

#include "core/reconcile/intent.h"
#include "core/report/webhook.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

v1::Workload exposed(const Cluster& cluster, const Request& request) {
  const Resolved resolved = must(request.resolve());
  return must(run_workload(cluster, "m", resolved.launch,
                           {.group_id = "g", .attempt_id = "a", .serving = resolved.serving}))
      .change->workload;
}

TEST(Exposure, OpensTheApiAndRaysDashboardAndNothingElse) {
  const Cluster cluster = cluster_of(2);
  const auto open_ports = [&](const char* expose, int rank) {
    Request request("container: x\nruntime: vllm-ray\ncommand: vllm serve m -tp 2");
    const v1::Workload workload = exposed(cluster, request.set("dashboard", "true").set("sparkd.expose", expose));
    return filter_for(cluster, workload, workload.groups(0), rank).value().open_ports();
  };
  EXPECT_THAT(open_ports("lan", 0), ElementsAre(8000, 8265));
  EXPECT_THAT(open_ports("recipe", 0), ElementsAre(8000, 8265));
  EXPECT_THAT(open_ports("lan", 1), IsEmpty());
  EXPECT_THAT(open_ports("cluster", 0), IsEmpty());
}

TEST(Exposure, ANodeThatCannotFilterBindsNarrowlyOrSaysThatItCannot) {
  Cluster cluster = cluster_of(2);
  cluster.nodes.at("spark-1").head = true;
  for (auto& [id, view] : cluster.nodes) view.report.mutable_inventory()->set_can_filter(false);
  const auto plan_of = [&](const std::string& recipe, const char* node) {
    Request request("container: x\n" + recipe);
    request.options().add_nodes(node);
    return exposed(cluster, request).groups(0).attempt().plan();
  };
  EXPECT_THAT(plan_of("command: vllm serve m", "spark-1").ranks(0).release().command(), HasSubstr("--host 127.0.0.1"));
  EXPECT_EQ(environment_of(plan_of("runtime: ollama\nmodel: m", "spark-1").ranks(0))["OLLAMA_HOST"], "127.0.0.1:11434");
  EXPECT_THAT(plan_of("command: vllm serve m", "spark-2").endpoint(),
              Not(HasSubstr(cluster.node("spark-2").report.inventory().address())));
  EXPECT_THAT(plan_of("runtime: generic\ncommand: ./serve", "spark-1").warnings(),
              ElementsAre(HasSubstr("cannot close")));
}

TEST(Exposure, ANodeThatHasNotReportedYetIsStillLetIn) {
  Cluster cluster;
  cluster.nodes["away"].node.add_addresses("192.0.2.7");
  EXPECT_THAT(cluster_addresses(cluster, {"192.0.2.1"}), ElementsAre("192.0.2.1", "192.0.2.7"));
}

TEST(WebhookPayload, ATrialIsKnownByItsKindAndNotByItsName) {
  Change change = begin_change({}, "x.trial-2");
  change.record(EventType::kFailed, "", v1::Event::ERROR);
  change.workload.set_kind(v1::Workload::TRIAL);
  change.record(EventType::kFailed, "", v1::Event::ERROR);
  EXPECT_TRUE(should_notify(change.events[0]));
  EXPECT_FALSE(should_notify(change.events[1]));
}

}  // namespace
}  // namespace sparkd::test
