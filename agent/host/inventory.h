#pragma once

#include <vector>

#include "platform/files.h"
#include "platform/net.h"
#include "sparkd/v1/model.pb.h"

// Reads a node's hardware from the /sys, /proc and /dev under `root`, leaving out what cannot be read. Any thread but
// the loop may call it.
namespace sparkd::agent {

// `addresses` are the kernel's; those in the RDMA devices' GID tables are added. `fabric` names more interfaces that
// are the fabric's. Docker and the node's own address are left to the caller.
v1::Inventory read_inventory(const Path& root, const std::vector<platform::LocalAddress>& addresses,
                             const std::vector<std::string>& fabric = {});

// Takes a device's folder in /sys/class/infiniband. Returns "" if the device has no network interface.
std::string interface_of_rdma_device(const Path& device);

}  // namespace sparkd::agent
