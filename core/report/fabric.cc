#include "core/report/fabric.h"

#include "core/fabric/topology.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

Json interface_json(const v1::Interface* it) {
  const auto address_json = [](const v1::Address& address) { return cidr_text(address.ip(), address.prefix_length()); };
  return {{"name", it->name()},
          {"addresses", list_of(it->addresses(), address_json)},
          {"mtu", it->mtu()},
          {"speed_bits_per_second", or_null(it->speed_mbps() > 0, it->speed_mbps() * 1e6)},
          {"rdma_device", it->rdma_device()}};
}

}  // namespace

Json cabling_json(const Hosts& hosts) {
  const auto port_json = [&](const Port& it) {
    return Json{{"node", hosts[it.host].name}, {"interfaces", list_of(it.twins, interface_json)}};
  };
  Json json{{"topology", shape_of(hosts)},
            {"nodes", list_of(hosts, [](const Host& it) { return it.name; })},
            {"cables", Json::array()},
            {"loose_ports", Json::array()}};
  for (const Cable& cable : find_cables(hosts)) {
    if (cable.ports.size() == 1) {
      json["loose_ports"].push_back(port_json(cable.ports.front()));
    } else {
      json["cables"].push_back({{"switch", cable.ports.size() > 2},
                                {"confirmed", cable.confirmed},
                                {"ports", list_of(cable.ports, port_json)}});
    }
  }
  return json;
}

}  // namespace sparkd::core
