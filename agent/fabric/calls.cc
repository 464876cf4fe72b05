#include "agent/fabric/calls.h"

#include "agent/fabric/link_speed.h"
#include "agent/fabric/netplan.h"
#include "agent/host/checkup.h"
#include "platform/clock.h"
#include "platform/routes.h"

namespace sparkd::agent {
namespace {

Result<v1::Checkup> examine(const NodeNow& node) {
  v1::Checkup checkup = look_over(node.sysroot, node.report.inventory(), node.owner, node.has_ranks);
  *checkup.mutable_report() = node.report;
  add_rival_containers(node.docker, checkup);
  for (const platform::Route& route : TRY(platform::all_routes())) {
    v1::Checkup::IpRoute& added = *checkup.add_routes();
    added.mutable_destination()->set_ip(route.destination);
    added.mutable_destination()->set_prefix_length(route.prefix_length);
    added.set_interface(route.interface);
  }
  checkup.set_controller_source(node.controller_source);
  checkup.set_unix_ms(platform::unix_ms());
  return checkup;
}

}  // namespace

Result<> answer_fabric_call(const v1::Call& call, const NodeNow& node, const Uplink::Reply& reply,
                            const std::stop_token& stop) {
  if (call.has_write_netplan()) return write_netplan_file(node.sysroot, call.write_netplan());
  v1::CallReply message;
  if (call.has_examine()) {
    *message.mutable_checkup() = TRY(examine(node));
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
