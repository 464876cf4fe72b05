// Checks the links between the nodes.
#include <set>

#include "core/doctor/doctor.h"
#include "core/fabric/drawing.h"
#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"
#include "core/shell/scan.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

constexpr const char* kSetUp = "run `sparkd fabric setup`";

bool share_subnet(const v1::Interface& a, const v1::Interface& b) {
  return std::ranges::any_of(a.addresses(), [&](const v1::Address& ours) {
    return std::ranges::any_of(b.addresses(), [&](const v1::Address& theirs) {
      return same_subnet(ours.ip(), theirs.ip(), ours.prefix_length());
    });
  });
}

std::string addresses_of(const v1::Interface& interface) {
  return join(cidrs_of(interface), " and ");
}

class FabricChecker {
 public:
  FabricChecker(const DoctorInput& input, Checks& checks)
      : input_(input), hosts_(online_hosts(input.status)), checks_(checks) {}

  void run_checks() {
    if (hosts_.size() < 2) return;
    rails_ = links_to_test(hosts_);
    summarise();
    for (const Cable& cable : find_cables(hosts_)) {
      for (const Port& port : cable.ports) check_port(cable, port);
    }
    for (const Host& host : hosts_) check_host(host);
    for (const Rail& rail : rails_) {
      if (rail.near.host < rail.far.host) check_mtu(rail);
    }
    for (const v1::NodeStatus& node : input_.status.nodes()) {
      for (const v1::LinkResult& result : node.link_results()) check_link_result(result);
      for (const v1::ProbeRecord& record : node.probes()) check_nccl_probe(record);
    }
  }

 private:
  void summarise() {
    const Hosts ordered = hosts_in_rank_order(input_.status);
    const Result<Network> network = derive_network(ordered, Transport::kPreferRdma);
    if (!network) {
      checks_.error({"network", "network", "ranks cannot meet", one_line(network.error()), network.error().remedy});
      return;
    }
    const std::string shape = shape_of(hosts_);
    checks_.ok("network", "network",
               fmt::format("ranks would use {}; the topology is {}", network->description, shape));
    if (network->use.fallback() && shape == "ethernet") {
      checks_.warn(
          {"no-link", "network", "no RDMA link joins any two nodes, so NCCL uses TCP, which is much slower",
           "every node has RDMA ports; a Spark's can leave the PCI bus when a cable is pulled or its peer reboots",
           "plug the cables in, or reboot where they are in; then run `sparkd fabric setup --apply`"});
    } else if (const Result<Network> whole = derive_network(ordered); !whole && are_all_linked()) {
      checks_.warn({"missing-link", "network", "a start on all the nodes would be refused", whole.error().cause,
                    whole.error().remedy});
    }
  }

  // Nodes that are not all linked are several clusters, such as two pairs, and no start is meant to span them.
  bool are_all_linked() const {
    std::set<size_t> reached{0};
    for (size_t round = 0; round < hosts_.size(); ++round) {
      for (const Rail& rail : rails_) {
        if (rail.rdma && reached.contains(rail.near.host)) reached.insert(rail.far.host);
      }
    }
    return reached.size() == hosts_.size();
  }

  void check_twin(size_t host, const v1::Interface& twin) {
    const std::string& node = hosts_[host].name;
    const auto rail = std::ranges::find(rails_, &twin, [](const Rail& it) { return it.near.interface; });
    if (twin.addresses().empty()) {
      checks_.warn({"no-address", node, twin.name() + " has no IPv4 address, so NCCL cannot use it",
                    "its link is up, and leads to another node", kSetUp});
    } else if (twin.rdma_active() &&
               (rdma_address(twin) == nullptr || (rail != rails_.end() && rail->near.address != rdma_address(twin)))) {
      checks_.warn({"no-gid", node, twin.name() + " has no usable GID, so NCCL cannot use it",
                    twin.gid_address().empty()
                        ? fmt::format("{} has no RoCE v2 entry for {}", twin.rdma_device(), addresses_of(twin))
                        : fmt::format("NCCL would take {}, which reaches no other node", twin.gid_address()),
                    twin.gid_address().empty()
                        ? fmt::format("run `sudo ip link set {0} down && sudo ip link set {0} up` there",
                                      shell_quote(twin.name()))
                        : kSetUp});
    }
  }

  void check_port(const Cable& cable, const Port& port) {
    constexpr uint32_t kTwinMbps = 200'000;
    const std::string& node = hosts_[port.host].name;
    const v1::Interface& first = *port.twins.front();
    if (cable.ports.size() == 1) return check_loose_port(port);
    for (const v1::Interface* twin : port.twins) {
      check_twin(port.host, *twin);
      // An end with no address has its own finding.
      const auto is_addressed = [](const Port& it) {
        return std::ranges::none_of(it.twins, [](const v1::Interface* other) { return other->addresses().empty(); });
      };
      if (std::ranges::count(rails_, twin, [](const Rail& it) { return it.near.interface; }) == 0 &&
          std::ranges::all_of(cable.ports, is_addressed)) {
        checks_.warn({"no-subnet", node, twin->name() + " shares no subnet with the other end of its cable",
                      "it has " + addresses_of(*twin), kSetUp});
      }
    }
    if (port.twins.size() > 1 && first.speed_mbps() > 0 && first.speed_mbps() < kTwinMbps) {
      checks_.warn({"link-speed", node, first.name() + " has a slow link",
                    fmt::format("it has negotiated {}, and can do 200", bit_rate_text(first.speed_mbps() * 1e6)),
                    fmt::format("check that cable and switch are for 200G, and run `sudo ethtool -s {} speed 200000 "
                                "autoneg off` there",
                                shell_quote(first.name()))});
    }
  }

  // A port that reaches no node may lead to a machine outside the cluster, unless its address says otherwise.
  void check_loose_port(const Port& port) {
    const v1::Interface& own = *port.twins.front();
    for (const Host& other : hosts_) {
      for (const v1::Interface* theirs : working_interfaces(other)) {
        if (&other == &hosts_[port.host] || contact_of(own, *theirs) != Contact::kSilent || !share_subnet(own, *theirs))
          continue;
        checks_.warn({"silent-link", hosts_[port.host].name,
                      own.name() + " does not reach the node that its address suggests",
                      fmt::format("it is in the subnet of {}:{}, and neither hears the other's frames", other.name,
                                  theirs->name()),
                      "check where its cable leads, and run `sparkd fabric setup`"});
        return;
      }
    }
  }

  // Returns the node that a dead link cuts off, if any. Many owners give both ports addresses, and cable only one.
  const Host* cut_off_peer(const Host& host, const v1::Interface& own) const {
    const auto found = std::ranges::find_if(hosts_, [&](const Host& other) {
      return &other != &host && rails_between(hosts_, &host - hosts_.data(), &other - hosts_.data()).empty() &&
             std::ranges::any_of(other.inventory.interfaces(),
                                 [&](const v1::Interface& it) { return share_subnet(own, it); });
    });
    return found != hosts_.end() ? &*found : nullptr;
  }

  void check_host(const Host& host) {
    for (const v1::Interface& it : host.inventory.interfaces()) {
      if (!is_fabric(it) || it.addresses().empty()) continue;
      if (const Host* peer = it.up() ? nullptr : cut_off_peer(host, it)) {
        checks_.warn({"link-down", host.name,
                      fmt::format("{} is down, which cuts the node off from {}", it.name(), peer->name),
                      "it has " + addresses_of(it) + ", and no link",
                      fmt::format("check the cable, and run `sudo ip link set {} up` there", shell_quote(it.name()))});
      }
      for (const v1::Interface* other : working_interfaces(host)) {
        if (!it.up() || !is_fabric(*other) || other->name() <= it.name() || !share_subnet(it, *other)) continue;
        checks_.warn({"one-subnet", host.name,
                      fmt::format("{} and {} are on one subnet, so packets may leave by the wrong one", it.name(),
                                  other->name()),
                      fmt::format("they have {} and {}", addresses_of(it), addresses_of(*other)), kSetUp});
      }
    }
  }

  void check_mtu(const Rail& rail) {
    const std::optional<std::string> mismatch = mtu_mismatch(hosts_, rail.near, rail.far);
    if (!mismatch) return;
    const auto [low, high] = std::minmax({rail.near, rail.far}, [](const LinkEnd& a, const LinkEnd& b) {
      return a.interface->mtu() < b.interface->mtu();
    });
    const bool between = low.interface->mtu() == high.interface->mtu();
    checks_.error({"mtu", hosts_[low.host].name, "an MTU mismatch breaks large transfers", *mismatch,
                   between
                       ? fmt::format("raise the MTU of the switch; `ping -M do -s {} {}` there shows when it is mended",
                                     low.interface->mtu() - 28, high.address->ip())
                       : fmt::format("run `sudo ip link set {} mtu {}` there; `sparkd fabric setup` makes it last",
                                     shell_quote(low.interface->name()), high.interface->mtu())});
  }

  void check_link_result(const v1::LinkResult& result) {
    const std::string link =
        fmt::format("the link from {} to {}:{}", result.interface(), result.peer(), result.peer_interface());
    if (!result.error().empty()) {
      checks_.error({"link-test", result.node(), link + " has failed its test", result.error(),
                     "check the firewalls with `sudo ufw status`, run `sparkd fabric setup --apply`, and test again"});
    } else if (is_slow(result)) {
      const bool rdma = result.has_rdma_bits_per_second();
      std::string evidence =
          fmt::format("it carried {} by {}, and should about {}",
                      bit_rate_text(rdma ? result.rdma_bits_per_second() : result.tcp_bits_per_second()),
                      rdma ? "RDMA" : "TCP", bit_rate_text(result.expected_bits_per_second()));
      if (const auto& lines = input_.checkup_of(result.node()).kernel_lines(); !lines.empty())
        evidence += "; the kernel says: " + *lines.rbegin();
      checks_.error({"slow-link", result.node(), link + " is slow", evidence,
                     "with the cable in, run `sudo reboot` on both ends, then `sparkd fabric test`"});
    }
  }

  void check_nccl_probe(const v1::ProbeRecord& record) {
    const std::string nodes = join({record.nodes().begin(), record.nodes().end()}, ", ");
    if (record.slow() || record.result().verdict() == v1::NcclResult::FAILED) {
      checks_.error({"nccl-probe", "network", fmt::format("the last NCCL probe on {} has not passed", nodes),
                     "it " + describe(record),
                     record.slow() ? remedy_for(record) : "mend its cause, and run `sparkd fabric test`"});
    } else {
      checks_.ok("nccl-probe", "network", fmt::format("the NCCL probe on {} {}", nodes, describe(record)));
    }
  }

  const DoctorInput& input_;
  const Hosts hosts_;
  Checks& checks_;
  std::vector<Rail> rails_;  // Each link appears in both directions.
};

}  // namespace

void check_fabric(const DoctorInput& input, Checks& checks) {
  FabricChecker(input, checks).run_checks();
}

}  // namespace sparkd::core
