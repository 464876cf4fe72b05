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

// A rank that waits to start may plan a port that another rank or program still has.
std::set<uint16_t> own_or_free_ports(const FirewalledRank& rank, const Listeners& listeners) {
  std::set<uint16_t> ports = rank.earlier_ports;
  for (const uint16_t port : rank.planned_ports) {
    if (!listeners.contains(port) || listeners.at(port).contains(rank.id)) ports.insert(port);
  }
  return ports;
}

std::string chain_for(const std::string& name, const v1::PortFilter& filter) {
  return fmt::format("  chain {} {{\n{}{}{}    meta l4proto tcp reject with tcp reset\n    drop\n  }}\n", name,
                     rule_with("ip saddr", addresses_like(parse_ipv4, filter), "return"),
                     rule_with("ip6 saddr", addresses_like(is_ipv6, filter), "return"),
                     rule_with("tcp dport", filter.open_ports(), "return"));
}

}  // namespace

// The rules look only at packets that open a connection, so replies to a rank's own downloads and look-ups pass. An
// `accept` here decides nothing for the node's other tables.
//
// The rule with `socket wildcard` takes each packet that has a listening or connected socket. Any other packet can
// still reach a rank: it may meet a connection in TIME-WAIT, which has no cgroup, or the rank may begin to listen just
// after the look-up. So such a packet is judged by its port, and each rank that may get the port has to let it in.
std::string firewall_rules(const std::string& table, const std::vector<FirewalledRank>& ranks,
                           const Listeners& listeners, const Strings& bridges) {
  std::string script = fmt::format("table inet {0}\ndelete table inet {0}\n", table);
  if (ranks.empty()) return script;
  Strings local{"\"lo\""};
  for (const std::string& name : bridges) {
    if (!contains(name, "\"")) local.push_back("\"" + name + "\"");
  }
  std::string chains;
  std::string by_socket;
  std::string by_port;
  for (const FirewalledRank& rank : ranks) {
    const std::string chain = fmt::format("rank{}", rank.id);
    chains += chain_for(chain, rank.filter);
    by_socket += fmt::format("    socket cgroupv2 level {} \"{}\" goto {}\n", rank.level, rank.cgroup, chain);
    by_socket += rule_with("tcp dport", rank.earlier_ports, "goto " + chain);
    by_port += rule_with("tcp dport", own_or_free_ports(rank, listeners), "jump " + chain);
  }
  return script + fmt::format(R"(table inet {} {{
{}  chain sockets {{
{}  }}
  chain ranks {{
{}    socket wildcard {{ 0, 1 }} goto sockets
{}  }}
  chain input {{
    type filter hook input priority filter; policy accept;
    tcp flags & (syn | ack) == syn goto ranks
    meta l4proto udp ct state new goto ranks
  }}
}}
)",
                              table, chains, by_socket, rule_with("iifname", local, "accept"), by_port);
}

}  // namespace sparkd::core
