#include "core/plan/fabric.h"

#include "core/plan/variables.h"

namespace sparkd::core {
namespace {

// An NCCL list holds prefixes, may start with `=` or `^`, and may have `:PORT` after each prefix.
void check_list(const v1::Variable& given, const Host& host, v1::Plan& plan) {
  for (const std::string& item : split(given.value().substr(given.value().starts_with('=') ? 1 : 0), ',')) {
    const std::string name = split(item, ':').front();
    const auto matches = [&](const v1::Interface& it) {
      return (given.name() == "NCCL_IB_HCA" ? it.rdma_device() : it.name()).starts_with(name);
    };
    if (name == "lo" || std::ranges::any_of(host.inventory.interfaces(), matches)) continue;
    plan.add_warnings(
        fmt::format("{} names {}, which {} lacks; remove the variable or its flag, and sparkd sets it for each node",
                    given.name(), name, host.name));
  }
}

// NCCL reads an empty value as 0.
void check_gid_index(const std::string& given, const Hosts& hosts, v1::Plan& plan) {
  const int64_t index = to_integer(given).value_or(0);
  for (int rank = 0; rank < plan.fabric().ranks_size() && index >= 0; ++rank) {
    for (const std::string& name : plan.fabric().ranks(rank).rdma_interfaces()) {
      const v1::Interface& interface = *find_interface(hosts[rank].inventory, name);
      if (!interface.has_gid_address() || interface.gid_index() == index) continue;
      plan.add_warnings(
          fmt::format("NCCL_IB_GID_INDEX is {}, but {} of {} has its IPv4 address at {}; remove the "
                      "variable, and NCCL finds the index",
                      index, interface.rdma_device(), hosts[rank].name, interface.gid_index()));
      return;
    }
  }
}

}  // namespace

Transport transport_for(const Engine& engine, const v1::Launch& launch, const PlanContext& context) {
  const NcclSettings settings(launch);
  if (settings.wants_sockets()) return Transport::kSockets;
  const bool needs_nccl = launch.has_job() ? launch.job().nccl_probe() : engine.traits.uses_nccl;
  // Whoever names the devices may know of a way that addresses do not show.
  return needs_nccl && !context.falls_back && !settings.all.contains("NCCL_IB_HCA") ? Transport::kRequireRdma
                                                                                    : Transport::kPreferRdma;
}

void settle_transport(const Engine& engine, const v1::Launch& launch, v1::Plan& plan) {
  if (plan.fabric().rdma() || plan.ranks_size() < 2) return;
  const NcclSettings settings(launch);
  const bool insists = !settings.wants_sockets() && settings.all.contains("NCCL_IB_DISABLE");
  if (insists || !engine.traits.uses_nccl) plan.mutable_fabric()->clear_fallback();
  if (insists) return;
  for (v1::RankPlan& rank : *plan.mutable_ranks()) {
    for (auto* env : {rank.mutable_spec()->mutable_env(), rank.mutable_release()->mutable_env()}) {
      for (v1::Variable& it : *env) {
        if (it.name() == "NCCL_NET" && lower(it.value()) == "ib") it.set_value("Socket");
      }
    }
    // The RDMA plugin in NVIDIA's images ignores NCCL_IB_DISABLE.
    if (rank.spec().rdma_device_files().empty() || settings.all.contains("NCCL_NET")) continue;
    *rank.mutable_release()->add_env() = make_variable("NCCL_NET", "Socket");
  }
}

void check_named_devices(const v1::Launch& launch, const Hosts& hosts, v1::Plan& plan) {
  for (const v1::Variable& given : launch.env()) {
    if (given.expand() || given.value().starts_with('^')) continue;
    if (given.name() == "NCCL_IB_GID_INDEX") check_gid_index(given.value(), hosts, plan);
    if (given.name() != "NCCL_IB_HCA" && !given.name().ends_with("_SOCKET_IFNAME")) continue;
    for (const Host& host : hosts) check_list(given, host, plan);
  }
}

Result<> plan_nccl_probe(const Engine& engine, const v1::Launch& launch, const Hosts& hosts, NcclProbeArgs arguments,
                         v1::Plan& plan) {
  const bool is_job = launch.job().nccl_probe();
  if (!is_job &&
      (launch.has_job() || hosts.size() < 2 || !engine.traits.uses_nccl || launch.supervision().no_nccl_probe()))
    return {};
  for (int rank = 0; rank < plan.ranks_size(); ++rank) {
    if (plan.ranks(rank).spec().gpus()) continue;
    if (!is_job) return {};
    return fail("the NCCL probe needs a GPU in every rank", "leave this node out, or pass --links-only",
                hosts[rank].name);
  }
  const NcclSettings settings(launch);
  plan.mutable_fabric()->set_probes(true);
  for (const auto& [name, value] : settings.in_command)
    *plan.mutable_fabric()->mutable_settings_in_command() += fmt::format("{}={}\n", name, value);
  for (v1::RankPlan& rank : *plan.mutable_ranks()) {
    arguments.rank = rank.spec().rank();
    if (is_job) {
      rank.mutable_release()->set_command(nccl_probe_job_command(arguments, settings));
    } else {
      rank.set_probe_line(nccl_probe_prelude(arguments, settings));
      rank.set_probe_place(launch.prelude_size());
    }
  }
  return {};
}

}  // namespace sparkd::core
