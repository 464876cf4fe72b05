#include "core/plan/binding.h"

#include "core/plan/variables.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

bool takes_host_flag(const Engine& engine, const Command& command) {
  const Flag flag = engine.flag_for("host");
  return !flag.empty() && (command.has(flag) || (engine.traits.takes_flags && command.recognised()));
}

bool takes_host_variable(const Engine& engine, const v1::Launch& launch) {
  const std::string& name = engine.traits.host_variable;
  return !name.empty() && !contains(launch.command(), name) && !has_variable(launch, name);
}

}  // namespace

Strings bind_ranks(const Engine& engine, const v1::Launch& launch, const Command& command, const Hosts& hosts,
                   const PlanContext& context) {
  Strings bindings(hosts.size(), launch.host());
  const bool may_narrow = context.closed && !launch.has_job() && launch.host().empty() &&
                          (takes_host_flag(engine, command) || takes_host_variable(engine, launch));
  for (size_t rank = 0; rank < context.private_addresses.size(); ++rank) {
    const std::string& address = context.private_addresses[rank];
    if (launch.gateway_only()) {
      bindings[rank] = address;
    } else if (may_narrow && !hosts[rank].inventory.can_filter()) {
      bindings[rank] = address.empty() ? hosts[rank].inventory.address() : address;
    }
  }
  return bindings;
}

Result<> rebind(const Engine& engine, const v1::Launch& shared, RankBuilder& rank) {
  const std::string& host = rank.launch.host();
  if (host == shared.host()) return {};
  if (host.empty())
    return fail("`expose: gateway` needs the engine on the head, or on a node that shares a fabric link with it",
                "name such a node first with --node, or run `sparkd fabric setup`");
  if (takes_host_flag(engine, rank.command)) {
    rank.command.set(engine.flag_for("host"), {host});
  } else if (shared.gateway_only() && contains(shared.command(), shared.host())) {
    return fail("`expose: gateway` cannot give this command an address on the fabric",
                "write its address as `--host {host}`, or name the head with --node");
  }
  return {};
}

void warn_of_open_ports(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan) {
  const bool on_loopback = is_loopback(launch.host()) || contains(plan.endpoint(), "//127.");
  if (launch.has_job() || (hosts.size() == 1 && on_loopback && (plan.bound_narrowly() || !launch.host().empty())))
    return;
  for (const Host& host : hosts) {
    if (!host.inventory.can_filter())
      plan.add_warnings(
          fmt::format("{} cannot close its rank's ports to other hosts; `sparkd doctor` says why", host.name));
  }
}

}  // namespace sparkd::core
