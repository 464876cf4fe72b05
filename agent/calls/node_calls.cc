#include "agent/calls/node_calls.h"

#include "agent/calls/checkup.h"
#include "agent/calls/link_test.h"
#include "agent/calls/netplan.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/process.h"
#include "platform/routes.h"

namespace sparkd::agent {
namespace {

Result<v1::Checkup> run_checkup(const NodeSnapshot& node) {
  v1::Checkup checkup = inspect_host(node.sysroot, node.report.inventory(), node.owner, node.has_ranks);
  *checkup.mutable_report() = node.report;
  add_conflicting_containers(node.containers, checkup);
  for (const platform::Route& route : TRY(platform::all_routes())) {
    v1::Checkup::IpRoute& added = *checkup.add_routes();
    added.mutable_destination()->set_ip(route.destination);
    added.mutable_destination()->set_prefix_length(route.prefix_length);
    added.set_interface(route.interface);
  }
  checkup.set_controller_source(node.controller_source);
  checkup.set_host_name(platform::host_name());
  checkup.set_unix_ms(platform::unix_ms());
  return checkup;
}

Result<> raise_ports(const v1::Inventory& inventory) {
  for (const v1::Interface& it : inventory.interfaces()) {
    if (!it.switched_off()) continue;
    const platform::CapturedOutput finished =
        TRY(platform::run_captured({"ip", "link", "set", "dev", it.name(), "up"}));
    if (finished.status != 0)
      return fail(fmt::format("cannot switch {} on: {}", it.name(), core::trim(finished.output)),
                  "run the agent as root");
  }
  return {};
}

}  // namespace

Result<> answer_node_call(const v1::Call& call, const NodeSnapshot& node, const ControllerClient::Reply& reply,
                          const std::stop_token& stop) {
  if (call.has_write_netplan()) return write_netplan_file(node.sysroot, call.write_netplan(), node.report.inventory());
  if (call.has_raise_ports()) return raise_ports(node.report.inventory());
  v1::CallReply message;
  if (call.has_examine()) {
    *message.mutable_checkup() = TRY(run_checkup(node));
  } else {
    const auto listening = [&](uint16_t port) {
      v1::CallReply first;
      first.mutable_link()->set_port(port);
      reply(first);
    };
    const auto test = call.link_test().kind() == v1::LinkTest::TCP ? test_over_tcp : test_over_rdma;
    *message.mutable_link() = TRY(test(call.link_test(), listening, stop));
  }
  reply(message);
  return {};
}

}  // namespace sparkd::agent
