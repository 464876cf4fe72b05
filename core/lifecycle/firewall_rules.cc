#include "core/lifecycle/firewall_rules.h"

#include <arpa/inet.h>

#include <fmt/format.h>

#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

// Writes no rule for an empty set, which nft refuses.
template <typename Items>
std::string rule_with(std::string_view before, const Items& items, std::string_view after) {
  return items.empty() ? "" : fmt::format("    {} {{ {} }} {}\n", before, fmt::join(items, ", "), after);
}

bool is_ipv6(const std::string& text) {
  in6_addr address{};
  return printable(text) == text && ::inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

// Other nodes have reported the addresses, so only valid ones get into the script.
Strings addresses_like(const auto& is_address, const v1::PortFilter& filter) {
  Strings addresses;
  for (const std::string& address : filter.addresses()) {
    if (is_address(address)) addresses.push_back(address);
  }
  return addresses;
}

std::string chain_for(size_t number, const v1::PortFilter& filter) {
  return fmt::format("  chain rank{} {{\n{}{}{}    meta l4proto tcp reject with tcp reset\n    drop\n  }}\n", number,
                     rule_with("ip saddr", addresses_like(parse_ipv4, filter), "accept"),
                     rule_with("ip6 saddr", addresses_like(is_ipv6, filter), "accept"),
                     rule_with("tcp dport", filter.open_ports(), "accept"));
}

}  // namespace

// The rules look only at packets that open a connection, so replies to a rank's own downloads and look-ups pass. An
// `accept` here decides nothing for the node's other tables.
std::string firewall_rules(const std::string& table, const std::vector<FirewalledRank>& ranks, const Strings& bridges) {
  std::string script = fmt::format("table inet {0}\ndelete table inet {0}\n", table);
  if (ranks.empty()) return script;
  Strings local{"\"lo\""};
  for (const std::string& name : bridges) {
    if (!contains(name, "\"")) local.push_back("\"" + name + "\"");
  }
  std::string chains;
  std::string jumps = rule_with("iifname", local, "accept");
  for (size_t number = 0; const FirewalledRank& rank : ranks) {
    chains += chain_for(number, rank.filter);
    jumps += fmt::format("    socket cgroupv2 level {} \"{}\" goto rank{}\n", rank.level, rank.cgroup, number);
    jumps += rule_with("tcp dport", rank.earlier_ports, fmt::format("goto rank{}", number));
    ++number;
  }
  return script + fmt::format(
                      "table inet {} {{\n{}  chain ranks {{\n{}  }}\n  chain input {{\n"
                      "    type filter hook input priority filter; policy accept;\n"
                      "    tcp flags & (syn | ack) == syn goto ranks\n"
                      "    meta l4proto udp ct state new goto ranks\n  }}\n}}\n",
                      table, chains, jumps);
}

}  // namespace sparkd::core
