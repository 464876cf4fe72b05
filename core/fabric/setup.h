#pragma once

#include <chrono>

#include "core/model/host.h"
#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

// Proposes addresses for the fabric's links, for `sparkd fabric setup`. Pure; any thread.
namespace sparkd::core {

inline constexpr const char* kNetplanFile = "/etc/netplan/60-sparkd-fabric.yaml";
inline constexpr const char* kSysctlFile = "/etc/sysctl.d/60-sparkd-fabric.conf";
// A node takes back a netplan file that is not confirmed within this time.
inline constexpr std::chrono::seconds kNetplanTrialTime{90};
inline constexpr const char* kCutOffRemedy =
    "netplan applies all of /etc/netplan, so look there for an edit that has never been applied";

// Returns a netplan file for each node that has a cable to another, with a subnet for each twin and MTU 9000. Addresses
// that work are kept. `checkups` has one entry for each host.
Result<v1::FabricSetup> propose_setup(const Hosts& hosts, const std::vector<v1::Checkup>& checkups);

// Returns the sysctl file that goes with a netplan file. Twins hear each other's ARP requests, and by default either
// answers. RDMA packets then go to the twin that lacks their address, and are dropped.
std::string sysctl_text(const std::string& netplan, const v1::Inventory& inventory);

// Returns shell commands that give the file's ports their present addresses and MTU again. When netplan takes a file
// back, it leaves its addresses up under NetworkManager, and loses those that were set by hand.
std::string restore_script(const std::string& netplan, const v1::Inventory& inventory);

// Whether the node's interfaces have the file's addresses and MTUs.
bool is_in_force(const v1::FabricSetup::NodeFile& file, const v1::Inventory& inventory);

// The node must have kept each default route, and each address by which its owner may reach it.
Result<> check_reachable(const v1::Checkup& before, const v1::Checkup& after);
// Judges a node that has applied its file, and still answers. It must be reachable, and its ports must have the
// file's addresses and no others.
Result<> check_applied(const v1::FabricSetup::NodeFile& file, const v1::Checkup& before, const v1::Checkup& after);
Result<> check_undone(const v1::FabricSetup::NodeFile& file, const v1::Checkup& before, const v1::Checkup& after);

}  // namespace sparkd::core
