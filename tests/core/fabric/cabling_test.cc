// Any cabling and naming, with the agents' frames really passed along the cables.
#include <set>

#include "core/fabric/arrangement.h"
#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"
#include "core/fabric/neighbor_discovery.h"
#include "core/fabric/setup.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/recovery.h"
#include "core/text/ipv4.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;
using Place = std::pair<size_t, std::string>;  // A host and an interface.

// Sparks, and the truth about their cables.
struct World {
  Hosts hosts;
  std::map<Place, int> cables;
  size_t largest_frame = 9000;

  size_t add_host() {
    Host& host = hosts.emplace_back(Host{fmt::format("node-{}", hosts.size())});
    host.inventory.set_address(fmt::format("192.0.2.{}", hosts.size()));
    add_interface(hosts.size() - 1, "mgmt", host.inventory.address());
    return hosts.size() - 1;
  }

  v1::Interface& add_interface(size_t host, const std::string& name, const std::string& ip) {
    v1::Interface& interface = *hosts[host].inventory.add_interfaces();
    interface.set_name(name);
    interface.set_up(true);
    interface.set_mtu(9000);
    if (!ip.empty()) set_address(interface, ip);
    return interface;
  }

  static void set_address(v1::Interface& interface, const std::string& ip) {
    interface.clear_addresses();
    interface.add_addresses()->set_ip(ip);
    interface.mutable_addresses(0)->set_prefix_length(24);
  }

  // A negative subnet leaves the twin with no address.
  void plug(size_t host, int cage, int cable, std::array<int, 2> subnets = {-1, -1},
            std::array<int, 2> names = {-1, -1}) {
    for (const int twin : {0, 1}) {
      const int number = (2 * cage) + twin;
      const int name = names.at(twin) < 0 ? number : names.at(twin);
      v1::Interface& it = add_interface(
          host, fmt::format("en{}", name),
          subnets.at(twin) < 0 ? "" : fmt::format("192.168.{}.{}", subnets.at(twin), (4 * host) + number + 1));
      it.set_rdma_device(fmt::format("mlx5_{}", name));
      it.set_rdma_active(true);
      it.set_pci_address(fmt::format("000{}:01:00.{}", 2 * twin, cage));
      cables[{host, it.name()}] = cable;
    }
  }

  void listen() {
    std::vector<NeighborDiscovery> ears;
    for (const Host& host : hosts) ears.emplace_back(host.name);
    for (auto now = 10s; now <= 15s; ++now) {
      for (size_t host = 0; host < hosts.size(); ++host) {
        const auto& all = hosts[host].inventory.interfaces();
        for (const NeighborDiscovery::Frame& frame : ears[host].tick({all.begin() + 1, all.end()}, now))
          carry(ears, host, frame, now);
      }
    }
    for (size_t host = 0; host < hosts.size(); ++host) {
      for (v1::Interface& it : *hosts[host].inventory.mutable_interfaces()) ears[host].add_to(it, 15s);
    }
  }

  void carry(std::vector<NeighborDiscovery>& ears, size_t from, const NeighborDiscovery::Frame& frame,
             NeighborDiscovery::Time now) const {
    for (const auto& [to, cable] : cables) {
      if (cable != cables.at({from, frame.interface}) || frame.payload.size() > largest_frame ||
          (!frame.peer.empty() && frame.peer != fmt::format("{}/{}", to.first, to.second)))
        continue;
      for (const auto& reply : ears[to.first].hear(
               {to.second, fmt::format("{}/{}", from, frame.interface), frame.payload.substr(0, 64)}, now))
        carry(ears, to.first, reply, now);
    }
  }

  bool reach(size_t a, const v1::Interface& ours, size_t b, const v1::Interface& theirs) const {
    return cables.at({a, ours.name()}) == cables.at({b, theirs.name()}) && !ours.addresses().empty() &&
           !theirs.addresses().empty() && same_subnet(ours.addresses(0).ip(), theirs.addresses(0).ip(), 24);
  }
};

World ring_of(size_t count) {
  World world;
  while (world.hosts.size() < count) world.add_host();
  for (size_t host = 0; host < count; ++host) {
    world.plug(host, 0, static_cast<int>(host));
    world.plug((host + 1) % count, 1, static_cast<int>(host));
  }
  return world;
}

// Most cables are addressed well, so that most worlds work, and the rest in any way at all.
World any_world() {
  const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
  World world;
  const int count = 2 + below(4);
  const int style = below(4);
  for (int host = 0; host < count; ++host) {
    world.add_host();
    std::vector<int> names{0, 1, 2, 10, 11, 12};
    std::rotate(names.begin(), names.begin() + below(6), names.end());
    const int flip = below(2);
    for (const int cage : {0, 1}) {
      const int cable = style == 0 ? (host + cage) % count : style == 1 ? cage : below(count + 1);
      if (below(12) == 0) continue;
      const auto subnet = [&](int twin) { return below(10) > 0 ? (2 * cable) + twin : below(4) - 1; };
      world.plug(host, cage ^ flip, cable, {subnet(0), subnet(1)}, {names[cage], names[cage + 2]});
    }
  }
  world.listen();
  return world;
}

// Reads the list as NCCL does: as prefixes unless it starts with `=`, and in PCI order.
std::vector<const v1::Interface*> devices_of(const Host& host, const std::string& list) {
  const bool exact = list.starts_with('=');
  const Strings names = split(list.substr(exact ? 1 : 0), ',');
  std::vector<const v1::Interface*> devices = working_interfaces(host);
  std::erase_if(devices, [&](const v1::Interface* it) {
    return std::ranges::none_of(names, [&](const std::string& name) {
      return exact ? it->rdma_device() == name : it->rdma_device().starts_with(name);
    });
  });
  RC_ASSERT(devices.size() == names.size());
  return devices;
}

void check_devices(const World& world, const std::vector<size_t>& order, Network& network) {
  std::vector<std::vector<const v1::Interface*>> devices;
  devices.reserve(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank)
    devices.push_back(devices_of(world.hosts[order[rank]], network.ranks[rank].env["NCCL_IB_HCA"]));
  const Environment& env = network.ranks[0].env;
  for (size_t a = 0; a < order.size(); ++a) {
    std::set<const v1::Interface*> useful;
    for (size_t b = 0; b < order.size(); ++b) {
      if (a == b || (env.contains("NCCL_ALGO") && (a + 1) % order.size() != b && (b + 1) % order.size() != a)) continue;
      size_t pairs = 0;
      for (size_t i = 0; i < devices[a].size(); ++i) {
        for (size_t j = 0; j < devices[b].size(); ++j) {
          if ((i != j && !env.contains("NCCL_IB_SUBNET_AWARE_ROUTING")) ||
              !world.reach(order[a], *devices[a][i], order[b], *devices[b][j]))
            continue;
          useful.insert(devices[a][i]);
          ++pairs;
        }
      }
      RC_ASSERT((env.contains("NCCL_IB_SUBNET_AWARE_ROUTING")
                     ? pairs > 0
                     : pairs == devices[a].size() && pairs == devices[b].size()));
    }
    RC_ASSERT(useful.size() == devices[a].size());
  }
}

void check_missing_link(const World& world, const std::string& text) {
  if (const size_t shared = text.find("has no subnet of its own: node-"); shared != std::string::npos) {
    // The interface that it names is in the far node's subnet, on another cable.
    const size_t near = text.at(shared + 31) - '0';
    const size_t far = text.at(shared - 2) - '0';
    const std::string name = text.substr(shared + 33, text.find(' ', shared + 33) - shared - 33);
    const v1::Interface& ours = *find_interface(world.hosts.at(near).inventory, name);
    RC_ASSERT(std::ranges::any_of(world.hosts.at(far).inventory.interfaces(), [&](const v1::Interface& it) {
      return !it.addresses().empty() && same_subnet(it.addresses(0).ip(), ours.addresses(0).ip(), 24) &&
             !world.reach(near, ours, far, it);
    }));
    return;
  }
  const size_t at = text.find("no RDMA link joins node-");
  RC_ASSERT(at != std::string::npos);
  const size_t a = text.at(at + 24) - '0';
  const size_t b = text.at(at + 35) - '0';
  for (const v1::Interface& ours : world.hosts.at(a).inventory.interfaces()) {
    for (const v1::Interface& theirs : world.hosts.at(b).inventory.interfaces())
      RC_ASSERT_FALSE((is_fabric(ours) && is_fabric(theirs) && world.reach(a, ours, b, theirs)));
  }
}

TEST(Fabric, RanksGetOnlyDevicesThatReachTheirPeersOrTheMissingLinkIsNamed) {
  std::map<std::string, int> seen;
  const auto property = [&] {
    const World world = any_world();
    const std::vector<size_t> order = rank_order(world.hosts);
    Hosts ranks;
    for (const size_t host : order) ranks.push_back(world.hosts[host]);
    Result<Network> network = derive_network(ranks);
    ++seen[!network ? "refused" : network->use.rdma() ? network->use.shape() : "tcp"];
    if (!network) return check_missing_link(world, network.error().cause);
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const auto own = [&](size_t it) {
        return find_interface(ranks[it].inventory, network->ranks[it].env["GLOO_SOCKET_IFNAME"]);
      };
      RC_ASSERT(own(rank) != nullptr);
      RC_ASSERT(own(rank)->addresses(0).ip() == network->ranks[rank].address);
      RC_ASSERT((own(0)->name() == "mgmt" ? own(rank)->name() == "mgmt"
                                          : world.reach(order[0], *own(0), order[rank], *own(rank))));
    }
    if (network->use.rdma()) return check_devices(world, order, *network);
    if (world.cables.empty()) return;
    RC_ASSERT(!network->warnings.empty());
    check_missing_link(world, network->warnings.back());
  };
  for_all(property, 1500);
  for (const char* kind : {"pair", "switch", "mesh", "ring", "tcp", "refused"}) EXPECT_GT(seen[kind], 10) << kind;
}

void apply_setup(World& world, const v1::FabricSetup& setup) {
  for (const v1::FabricSetup::NodeFile& file : setup.files()) {
    auto& interfaces = *std::ranges::find(world.hosts, file.node(), &Host::name)->inventory.mutable_interfaces();
    for (const auto& it : file.assignments())
      World::set_address(*std::ranges::find(interfaces, it.interface(), &v1::Interface::name), it.address().ip());
  }
}

std::vector<v1::Checkup> with_route(const World& world, const std::string& ip, uint32_t prefix,
                                    const std::string& interface = "vpn") {
  std::vector<v1::Checkup> checkups(world.hosts.size());
  v1::Checkup::IpRoute& route = *checkups.back().add_routes();
  route.mutable_destination()->set_ip(ip);
  route.mutable_destination()->set_prefix_length(prefix);
  route.set_interface(interface);
  return checkups;
}

TEST(FabricSetup, JoinsEveryCableClearOfTheRoutesAndIsThenSettled) {
  for_all([] {
    World world = any_world();
    const std::vector<v1::Checkup> checkups = with_route(world, "192.168.0.0", *rc::gen::element(16U, 17U, 23U));
    const Result<v1::FabricSetup> setup = propose_setup(world.hosts, checkups);
    RC_PRE(setup.has_value());
    std::set<std::pair<std::string, std::string>> subnets;
    for (const auto& file : setup->files()) {
      for (const auto& it : file.assignments()) {
        const std::string& ip = it.address().ip();
        RC_ASSERT(it.interface() != "mgmt" && it.mtu() == 9000U &&
                  subnets.emplace(file.node(), ip.substr(0, ip.rfind('.'))).second);
        RC_ASSERT(!same_subnet(ip, "192.168.0.0", checkups.back().routes(0).destination().prefix_length()));
      }
    }
    apply_setup(world, *setup);
    for (const auto& [a, cable] : world.cables) {
      for (const auto& [b, other] : world.cables)
        RC_ASSERT(cable != other || a.first == b.first || rails_between(world.hosts, a.first, b.first).size() >= 2U);
    }
    const v1::FabricSetup again = must(propose_setup(world.hosts, checkups));
    RC_ASSERT(std::ranges::equal(setup->files(), again.files(), {}, &v1::FabricSetup::NodeFile::text,
                                 &v1::FabricSetup::NodeFile::text));
  });
}

TEST(FabricSetup, LeavesALinkAloneIfOneEndHasTheDefaultRoute) {
  World world = ring_of(2);
  world.listen();
  const v1::FabricSetup setup = must(propose_setup(world.hosts, with_route(world, "0.0.0.0", 0, "en2")));
  EXPECT_THAT(setup.files(0).text(), Not(HasSubstr("en0")));
  EXPECT_THAT(setup.files(1).text(), AllOf(Not(HasSubstr("en2")), HasSubstr("en3")));
  EXPECT_THAT(setup.warnings(), ElementsAre(HasSubstr("node-1:en2 is a management interface")));
  EXPECT_THAT(sysctl_text(setup.files(1).text(), world.hosts[1].inventory),
              AllOf(Not(HasSubstr("en2")), HasSubstr("conf/en3/arp_ignore = 1")));
}

TEST(FabricSetup, IsKeptOnlyIfItIsInForceAndHasCutNothingOff) {
  v1::FabricSetup::NodeFile file;
  v1::FabricSetup::Assignment& wanted = *file.add_assignments();
  wanted.set_interface("cable");
  wanted.set_mtu(9000);
  wanted.mutable_address()->set_ip("192.168.100.1");
  wanted.mutable_address()->set_prefix_length(24);
  v1::Checkup before;
  for (const char* name : {"lan", "docker0", "cable"}) {
    v1::Interface& interface = *before.mutable_report()->mutable_inventory()->add_interfaces();
    interface.set_name(name);
    interface.add_addresses()->set_ip(fmt::format("10.0.0.{}", before.report().inventory().interfaces_size()));
  }
  before.add_routes()->set_interface("lan");
  v1::Checkup after = before;
  auto& now = *after.mutable_report()->mutable_inventory()->mutable_interfaces();
  *now[2].mutable_addresses(0) = wanted.address();
  EXPECT_THAT(error_of(check_applied(file, before, after)), HasSubstr("has not given the cabled ports"));
  now[2].set_mtu(9000);
  now[1].clear_addresses();
  EXPECT_EQ(error_of(check_applied(file, before, after)), "no error");
  EXPECT_THAT(error_of(check_undone(file, before, after)), HasSubstr("cable does not have its earlier addresses"));
  EXPECT_EQ(error_of(check_undone(file, before, before)), "no error");
  now[2].add_addresses()->set_ip("10.0.0.3");
  EXPECT_THAT(error_of(check_applied(file, before, after)), HasSubstr("further addresses"));
  now[0].mutable_addresses(0)->set_ip("10.0.0.77");
  EXPECT_THAT(error_of(check_applied(file, before, after)), HasSubstr("lan has lost its address 10.0.0.1"));
  after.clear_routes();
  EXPECT_THAT(error_of(check_applied(file, before, after)), HasSubstr("lan has lost its default route"));
}

TEST(Cabling, OneStartSpansASwitchButOnlyOneOfTwoPairs) {
  for (const int cables : {1, 2}) {
    World world;
    for (int host = 0; host < 4; ++host) {
      const int cable = host * cables / 4;
      world.plug(world.add_host(), 0, cable, {2 * cable, (2 * cable) + 1});
    }
    world.listen();
    EXPECT_THAT(spanned_nodes(world.hosts), testing::SizeIs(4 / cables));
  }
}

TEST(FabricSetup, LeavesALinkAloneIfOneEndCarriesAVlan) {
  World world = ring_of(2);
  world.listen();
  std::vector<v1::Checkup> checkups(2);
  checkups[1].add_stacked_interfaces("en2");
  EXPECT_THAT(must(propose_setup(world.hosts, checkups)).files(1).text(), Not(HasSubstr("en2")));
}

TEST(Transport, ARecipeThatDemandsRdmaStillGetsTcpOnRequest) {
  const Request request = Request("command: vllm serve m -tp 2\nenv: {NCCL_NET: IB}").env("NCCL_IB_DISABLE", "1");
  EXPECT_EQ(environment_of(request.plan().ranks(1)).at("NCCL_NET"), "Socket");
}

TEST(Transport, ARestartKeepsTcpOnARingThatHasOnlyServedOverIt) {
  World world = ring_of(4);
  world.listen();
  apply_setup(world, must(propose_setup(world.hosts, std::vector<v1::Checkup>(4))));
  Cluster cluster = cluster_of(4);
  for (size_t at = 0; at < 4; ++at)
    *cluster.nodes.at(fmt::format("spark-{}", at + 1)).report.mutable_inventory() = world.hosts[at].inventory;
  apply(cluster, must(run_workload(cluster, "demo", launch_of(4), {"g", "a"})).change.value());
  v1::Plan& plan = *cluster.workloads.at("demo").mutable_groups(0)->mutable_attempt()->mutable_plan();
  ASSERT_TRUE(plan.fabric().rdma());
  plan.clear_fabric();
  plan.set_network("TCP over mgmt");
  const Change change = begin_restart(cluster, "demo", launch_of(4), {"", "b"}).value();
  EXPECT_EQ(change.workload.groups(0).attempt().id(), "b");
  EXPECT_EQ(change.workload.groups(0).attempt().plan().network(), "TCP over mgmt");
}

TEST(FabricSetup, ANewNodeOnASwitchJoinsTheSubnetsThatAreThere) {
  World world;
  for (const int subnet : {7, 7, -2}) world.plug(world.add_host(), 0, 0, {subnet, subnet + 1});
  world.listen();
  const v1::FabricSetup setup = must(propose_setup(world.hosts, std::vector<v1::Checkup>(3)));
  EXPECT_THAT(setup.files(1).text(), HasSubstr("[192.168.7.5/24]"));
  EXPECT_THAT(setup.files(2).text(), AllOf(HasSubstr("[192.168.7.3/24]"), HasSubstr("[192.168.8.3/24]")));
}

TEST(NeighborDiscovery, FindsASwitchThatDropsLargeFrames) {
  for (const size_t largest : {9000, 1500}) {
    World world;
    for (int count = 0; count < 2; ++count) world.plug(world.add_host(), 0, 0, {1, 2});
    world.largest_frame = largest;
    world.listen();
    EXPECT_EQ(must(derive_network(world.hosts)).warnings.size(), largest == 9000 ? 0 : 2);
  }
}

TEST(NeighborDiscovery, SilenceCountsOnlyAfterListeningLongEnough) {
  v1::Interface port;
  port.set_up(true);
  NeighborDiscovery hearing("id");
  const auto listens = [&](NeighborDiscovery::Time now) {
    hearing.tick({port}, now);
    v1::Interface told = port;
    hearing.add_to(told, now);
    return told.listens();
  };
  std::string story;
  for (const int second : {10, 11, 12, 13, 14, 15, 30, 31, 32, 33, 34, 35}) {
    if (second == 35) port.set_link_changes(2);
    story += listens(std::chrono::seconds(second)) ? 'y' : '-';
  }
  EXPECT_EQ(story, "----yy----y-");
}

TEST(Arrangement, PrefersNodesThatShareACable) {
  World world = ring_of(4);
  world.listen();
  apply_setup(world, must(propose_setup(world.hosts, std::vector<v1::Checkup>(4))));
  const Hosts& ring = world.hosts;
  EXPECT_THAT(choose_cabled({ring[0], ring[2], ring[3], ring[1]}, 2), ElementsAre(0, 2));
  EXPECT_THAT(choose_cabled(ring, 3), IsEmpty());
  EXPECT_THAT(choose_cabled({Host{"plain"}, ring[0], ring[2], ring[3], ring[1]}, 4), ElementsAre(1, 2, 3, 4));
}

TEST(Perftest, ItsFiguresAreRead) {
  EXPECT_EQ(parse_perftest(
                v1::LinkTest::RDMA_BANDWIDTH,
                " #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n"
                "Conflicting CPU frequency values detected: 2808.0 != 3900.0\n 65536  20000  0.00  111.5 \t\t 0.213\n"),
            111.5e9);
  EXPECT_DOUBLE_EQ(parse_perftest(v1::LinkTest::RDMA_LATENCY,
                                  " #bytes #iterations t_min[usec] t_max[usec] t_typical[usec]\n 2 2000 1.4 9.1 1.47\n")
                       .value_or(0),
                   1.47e-6);
  EXPECT_EQ(parse_perftest(v1::LinkTest::RDMA_BANDWIDTH, "BW average[MB/sec]\n 65536 20000 0.00 13000 0.2\n"),
            std::nullopt);
}

TEST(Fabric, NoTextUpsetsAParser) {
  for_all(
      [] {
        const std::string text = text_from({"NCCL probe: ", "passed", "failed", " version=2.3", " transport=IB",
                                            " latency_us=", " bus_gb_s=", "inf", "nan", "-1", "7", ": ", " ", "\n",
                                            "\xff", "BW average[Gb/sec]", "sparkd1 s ", "0123456789abcdef "});
        const v1::NcclResult result = parse_nccl_probe_line(text).value_or(v1::NcclResult());
        RC_ASSERT(v1::NcclResult().ParseFromString(result.SerializeAsString()) &&
                  std::isfinite(result.latency_seconds()));
        RC_ASSERT(std::isfinite(parse_perftest(v1::LinkTest::RDMA_BANDWIDTH, text).value_or(0)));
        NeighborDiscovery hearing("id");
        hearing.tick({v1::Interface()}, 1s);
        RC_ASSERT(hearing.hear({"", "peer", text}, 1s).size() <= (text.starts_with("sparkd1 s 0123") ? 1U : 0U));
      },
      2000);
}

}  // namespace
}  // namespace sparkd::test
