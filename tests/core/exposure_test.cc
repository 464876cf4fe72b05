// Who reaches a rank, and where secrets go.
#include "core/reconcile/exposure.h"

#include <gmock/gmock.h>

#include "core/lifecycle/firewall_rules.h"
#include "core/model/join_token.h"
#include "core/model/secrets.h"
#include "core/plan/hub_access.h"
#include "core/reconcile/intent.h"
#include "core/report/webhook.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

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

TEST(FirewallRules, TakeOnlyAddressesFromOtherNodes) {
  FirewalledRank rank{"docker/1", 2};
  for (const char* address :
       {"192.0.2.1", "fe80::1", "2001:db8:0:1:2:3:4:5", "fd00::", "1 } accept; flush ruleset", "300.1.1.1", "spark"})
    rank.filter.add_addresses(address);
  const std::string script = firewall_rules("t", {rank}, {});
  EXPECT_THAT(script, HasSubstr("ip saddr { 192.0.2.1 }"));
  EXPECT_THAT(script, HasSubstr("ip6 saddr { fe80::1, 2001:db8:0:1:2:3:4:5, fd00:: }"));
  EXPECT_THAT(script, Not(HasSubstr("dport")));
}

TEST(HubAccess, OnlyTheHubAndTheOwnersMirrorsAreTrusted) {
  const auto is_foreign = [](const std::string& recipe) {
    return names_foreign_hub(Request("container: x\n" + recipe).launch(), {"http://mirror:81/path", ""});
  };
  const std::string serves = "command: vllm serve m\n";
  for (const char* url :
       {"https://huggingface.co/", "http://MIRROR:81", "$HF_ENDPOINT", "${HF_ENDPOINT:-https://hf.co}"})
    EXPECT_FALSE(is_foreign(fmt::format("{}env: {{HF_ENDPOINT: '{}'}}", serves, url))) << url;
  for (const char* url : {"http://huggingface.co", "https://huggingface.co.example", "https://huggingface.co@example",
                          "http://mirror:82", "$OTHER", "${HF_ENDPOINT:-https://example}", "example"})
    EXPECT_TRUE(is_foreign(fmt::format("{}env: {{HF_ENDPOINT: '{}'}}", serves, url))) << url;
  EXPECT_TRUE(is_foreign("command: HF_ENDPOINT=https://example vllm serve m"));
  EXPECT_TRUE(is_foreign("command: export MODEL_ENDPOINT='https://example'; llama-server -hf a/b"));
}

TEST(Masker, HidesASecretWhereverItsLineIsCut) {
  const std::string secret = "hf_0123456789abcdefghijklmnopqrstuvwxyz";
  const Masker mask({secret});
  for (size_t cut = 0; cut <= secret.size(); ++cut) {
    const std::string shown = mask.line("key=" + secret.substr(0, cut)) + " " + mask.line(secret.substr(cut) + ".");
    EXPECT_LE(replace_all(shown, kMask, "").size(), std::string_view("key= .").size() + 7) << shown;
  }
}

TEST(Controllers, ANewAddressGoesFirstOnlyWhereTheControllerPrefersIt) {
  EXPECT_THAT(merge_controllers({"old", "fabric"}, {"new", "fabric"}, "fabric"), ElementsAre("new", "fabric"));
  EXPECT_THAT(merge_controllers({"old"}, {"new", "fabric"}, "new"), ElementsAre("new", "fabric"));
  EXPECT_THAT(merge_controllers({"lan", "wifi"}, {"wifi", "lan", "more"}, "lan"), ElementsAre("lan", "wifi", "more"));
  for_all([] {
    const auto some = [] { return *rc::gen::container<Strings>(rc::gen::element<std::string>("a", "b", "c", "d")); };
    const Strings told = some();
    const Strings merged = merge_controllers(some(), told, "a");
    RC_ASSERT(has(merged, "a"));
    RC_ASSERT(merge_controllers(merged, told, "a") == merged);
  });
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
