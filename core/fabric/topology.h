#pragma once

#include <optional>

#include "core/model/host.h"

// Works out which interfaces are cabled together. Addresses suggest a link, and neighbor discovery confirms or refutes
// it. Results point into the hosts that they were made from. Pure; any thread.
namespace sparkd::core {

enum class Contact : unsigned char { kHeard, kUnknown, kSilent };
Contact contact_of(const v1::Interface& a, const v1::Interface& b);

struct LinkEnd {
  size_t host = 0;
  const v1::Interface* interface = nullptr;
  const v1::Address* address = nullptr;
};
// Judges by the addresses, unless neighbor discovery says otherwise. An address that both ends have leads nowhere.
bool reach_each_other(const LinkEnd& a, const LinkEnd& b);
// Formats an end as NODE:INTERFACE.
std::string name_of(const Hosts& hosts, const LinkEnd& end);

// Two fabric interfaces that can exchange packets.
struct Rail {
  LinkEnd near;
  LinkEnd far;
  bool rdma = false;
};
// Each interface is in at most one rail.
std::vector<Rail> rails_between(const Hosts& hosts, size_t near, size_t far);
// Returns why large packets do not pass between the two ends, if they do not.
std::optional<std::string> mtu_mismatch(const Hosts& hosts, const LinkEnd& a, const LinkEnd& b);

// A socket for a cable: a fabric interface that is up, with its twin.
struct Port {
  size_t host = 0;
  std::vector<const v1::Interface*> twins;
};
// Ports that reach each other. More than two ports mean a switch, and a lone port leads to no node.
struct Cable {
  std::vector<Port> ports;
  bool confirmed = false;
};
// Ports need no addresses to be found, if neighbor discovery has confirmed their cable.
std::vector<Cable> find_cables(const Hosts& hosts);

// Returns single, ethernet, pair, switch, mesh, ring or mixed. Two nodes alone on a switch look like a pair.
std::string shape_of(const Hosts& hosts);

}  // namespace sparkd::core
