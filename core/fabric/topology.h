#pragma once

#include <optional>

#include "core/model/host.h"

// Which node reaches which. Addresses suggest a link, and the frames that agents send each other confirm or refute it.
// Results point into the hosts that they are made from.
namespace sparkd::core {

enum class Contact : unsigned char { kHeard, kUnknown, kSilent };
Contact contact_of(const v1::Interface& a, const v1::Interface& b);

struct LinkEnd {
  size_t host = 0;
  const v1::Interface* interface = nullptr;
  const v1::Address* address = nullptr;
};
// By their addresses, unless the frames say otherwise. An address that both have leads to no other machine.
bool reach_each_other(const LinkEnd& a, const LinkEnd& b);
// NODE:INTERFACE
std::string name_of(const Hosts& hosts, const LinkEnd& end);

// Two fabric interfaces that can exchange packets.
struct Rail {
  LinkEnd near;
  LinkEnd far;
  bool rdma = false;
};
// Each interface is in at most one.
std::vector<Rail> rails_between(const Hosts& hosts, size_t near, size_t far);
// Why large packets do not pass between the two, if they do not.
std::optional<std::string> mtu_mismatch(const Hosts& hosts, const LinkEnd& a, const LinkEnd& b);

// A socket for a cable: a fabric interface that is up, with its twin.
struct Port {
  size_t host = 0;
  std::vector<const v1::Interface*> twins;
};
// With more than two ports, it is a switch. With one, it leads to no node.
struct Cable {
  std::vector<Port> ports;
  bool confirmed = false;
};
// They need no addresses once they are confirmed.
std::vector<Cable> find_cables(const Hosts& hosts);

// single, ethernet, pair, switch, mesh, ring or mixed. Two nodes alone on a switch look like a pair.
std::string shape_of(const Hosts& hosts);

}  // namespace sparkd::core
