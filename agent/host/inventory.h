#pragma once

#include <vector>

#include "platform/files.h"
#include "platform/net.h"
#include "sparkd/v1/model.pb.h"

// What a node has, read from the /sys, /proc and /dev under `root`. What cannot be read is left out.
namespace sparkd::agent {

// `addresses` are the kernel's; those in the RDMA devices' GID tables are added. `fabric` names more interfaces that
// are the fabric's. Docker and the node's own address are left to the caller.
v1::Inventory read_inventory(const Path& root, const std::vector<platform::LocalAddress>& addresses,
                             const std::vector<std::string>& fabric = {});

}  // namespace sparkd::agent
