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
  const std::string script = firewall_rules("t", {rank}, {});
  EXPECT_THAT(script, HasSubstr("ip saddr { 192.0.2.1 }"));
  EXPECT_THAT(script, HasSubstr("ip6 saddr { fe80::1, 2001:db8:0:1:2:3:4:5, fd00:: }"));
  EXPECT_THAT(script, Not(HasSubstr("dport")));
}

}  // namespace
}  // namespace sparkd::test
