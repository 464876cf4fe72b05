#include "core/fabric/link_speed.h"
#include "core/reconcile/nccl_probe.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

Result<core::Strings> choose_test_nodes(const core::Cluster& cluster, const v1::LinksRequest& request) {
  core::Strings ids = request.nodes().empty() ? cluster.online_nodes() : core::Strings();
  for (const std::string& name : request.nodes()) {
    const std::string id = TRY(at("--node", core::find_node(cluster, name)));
    if (!core::has(ids, id)) ids.push_back(id);
  }
  for (const std::string& id : ids) TRY(at(cluster.node(id).node.name(), check_online(cluster.node(id))));
  if (ids.size() < 2) return fail("a test takes two nodes that are online", "see `sparkd status`");
  return ids;
}

class LinkTester {
 public:
  LinkTester(const ControlHandle& control, OnLoop<core::LinkMonitor> links, core::Strings ids, uint32_t duration_ms,
             const LinkSink& sink)
      : control_(control),
        links_(links),
        ids_(std::move(ids)),
        hosts_(control.read([&](const core::Cluster& cluster) { return cluster.hosts(ids_); })),
        duration_ms_(duration_ms),
        sink_(sink) {}

  Result<> test_all() {
    const std::vector<core::Rail> rails = core::links_to_test(hosts_);
    if (rails.empty()) return fail("the nodes share no subnet", "run `sparkd fabric setup`");
    for (const core::Rail& rail : rails) {
      v1::LinkResult result = TRY(test(rail));
      TRY(store_result(rail, result));
      result.set_node(hosts_[rail.near.host].name);
      result.set_peer(hosts_[rail.far.host].name);
      sink_.write(result);
    }
    return {};
  }

 private:
  v1::Call call_for(v1::LinkTest test, const core::LinkEnd& end) const {
    test.set_rdma_device(end.interface->rdma_device());
    if (end.interface->has_gid_address()) test.set_gid_index(end.interface->gid_index());
    v1::Call call;
    *call.mutable_link_test() = test;
    return call;
  }

  Result<v1::LinkReading> await(AgentCall& call, const core::LinkEnd& end) const {
    const auto timeout = 40s + (2 * std::chrono::milliseconds(duration_ms_));
    return at(hosts_[end.host].name, call.await(timeout, sink_.cancelled).map(&v1::CallReply::link));
  }

  Result<v1::LinkReading> measure(const core::Rail& rail, v1::LinkTest::Kind kind) const {
    v1::LinkTest test;
    test.set_kind(kind);
    test.set_address(rail.far.address->ip());
    test.set_token(platform::random_hex(16));
    test.set_duration_ms(duration_ms_);
    AgentCall receiver(control_, ids_[rail.far.host], call_for(test, rail.far));
    v1::LinkReading first = TRY(await(receiver, rail.far));
    if (first.port() == 0) return first;
    test.set_port(first.port());
    AgentCall sender(control_, ids_[rail.near.host], call_for(test, rail.near));
    if (kind != v1::LinkTest::TCP) return await(sender, rail.near);
    Result<v1::LinkReading> reading = await(receiver, rail.far);
    // A sender that has failed knows better why.
    const std::optional<v1::CallReply> sent = sender.next(0ms);
    return !reading && sent && sent->has_fault() ? fail(sent->fault().cause(), "", hosts_[rail.near.host].name)
                                                 : reading;
  }

  // A node or a client that has gone is an error, and no result, since that says nothing about the link.
  Result<v1::LinkResult> test(const core::Rail& rail) const {
    v1::LinkResult result;
    result.set_interface(rail.near.interface->name());
    result.set_peer_interface(rail.far.interface->name());
    result.set_expected_bits_per_second(
        std::min(core::capacity_bits_per_second(hosts_[rail.near.host].inventory, *rail.near.interface),
                 core::capacity_bits_per_second(hosts_[rail.far.host].inventory, *rail.far.interface)));
    for (const auto kind : {v1::LinkTest::TCP, v1::LinkTest::RDMA_BANDWIDTH, v1::LinkTest::RDMA_LATENCY}) {
      if (kind != v1::LinkTest::TCP && !rail.rdma) break;
      const Result<v1::LinkReading> reading = measure(rail, kind);
      if (!reading && reading.error().kind == Error::Kind::kUnavailable) return Failure(reading.error());
      if (!reading) result.set_error(one_line(reading.error()));
      if (reading && reading->lacks_program()) result.set_note("for RDMA, run `sudo apt install perftest` on both");
      if (!reading || !reading->has_value()) break;
      if (kind == v1::LinkTest::TCP) result.set_tcp_bits_per_second(reading->value());
      if (kind == v1::LinkTest::RDMA_BANDWIDTH) result.set_rdma_bits_per_second(reading->value());
      if (kind == v1::LinkTest::RDMA_LATENCY) result.set_rdma_latency_seconds(reading->value());
    }
    result.set_unix_ms(platform::unix_ms());
    return result;
  }

  Result<> store_result(const core::Rail& rail, v1::LinkResult result) {
    result.set_peer(ids_[rail.far.host]);
    result.set_links_key(core::links_key({hosts_[rail.near.host], hosts_[rail.far.host]}));
    return control_.call([&](State& state) {
      links_->discount_traffic(platform::monotonic_time());
      return state.change_node(ids_[rail.near.host], [&](v1::Node& node) { core::remember_link(node, result); });
    });
  }

  const ControlHandle control_;
  const OnLoop<core::LinkMonitor> links_;
  const core::Strings ids_;
  const core::Hosts hosts_;
  const uint32_t duration_ms_;
  const LinkSink& sink_;
};

}  // namespace

Result<> test_links(const ControlHandle& control, OnLoop<core::LinkMonitor> links, const v1::LinksRequest& request,
                    const LinkSink& sink) {
  constexpr uint32_t kMaxDurationMs = 60'000;
  if (request.duration_ms() > kMaxDurationMs) return bad_input("a test lasts at most 60 s", "ask for less");
  static std::mutex running;
  const std::unique_lock alone(running, std::try_to_lock);
  if (!alone)
    return fail("another test of the links is under way, and each would slow the other", "wait for it to end");
  control.await_nodes();
  core::Strings ids = TRY(control.read(choose_test_nodes, request));
  return LinkTester(control, links, std::move(ids), request.duration_ms() > 0 ? request.duration_ms() : 1000, sink)
      .test_all();
}

}  // namespace sparkd::daemon
