#include "core/lifecycle/firewall_rules.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(FirewallRules, TakeOnlyAddressesFromOtherNodes) {
  FirewalledRank rank{"docker/1", 2};
  for (const char* address :
       {"192.0.2.1", "fe80::1", "2001:db8:0:1:2:3:4:5", "fd00::", "1 } accept; flush ruleset", "300.1.1.1", "spark"})
    rank.filter.add_addresses(address);
  const std::string script = firewall_rules("t", {rank}, {}, {});
  EXPECT_THAT(script, HasSubstr("ip saddr { 192.0.2.1 } return"));
  EXPECT_THAT(script, HasSubstr("ip6 saddr { fe80::1, 2001:db8:0:1:2:3:4:5, fd00:: } return"));
  EXPECT_THAT(script, Not(HasSubstr("dport")));
}

TEST(FirewallRules, JudgeAPlannedPortByWhoeverHasItOrMayGetIt) {
  std::vector<FirewalledRank> ranks{
      {.cgroup = "docker/serving", .level = 2, .id = 7, .planned_ports = {8000, 8001, 8002}},
      {.cgroup = "docker/waiting", .level = 2, .id = 8, .planned_ports = {8000, 8001, 8002}}};
  ranks[0].filter.add_open_ports(8002);
  const std::string script = firewall_rules("t", ranks, {{8000, {7}}, {8001, {99}}}, {});
  EXPECT_THAT(script, HasSubstr("tcp dport { 8000, 8002 } jump rank7\n    tcp dport { 8002 } jump rank8\n"));
  EXPECT_THAT(script, HasSubstr("tcp dport { 8002 } return"));
}

}  // namespace
}  // namespace sparkd::test
