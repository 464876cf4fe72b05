#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/cluster.h"

namespace sparkd::core {

// Raises events for Xids, PCIe errors and low memory in the nodes' health reports. Pure; one thread at a time.
class NodeEvents {
 public:
  // `view` still has the previous report. `known` is false for the node's first report since the controller started.
  std::vector<v1::Event> read(const NodeView& view, const v1::Health& health, bool known, int64_t unix_ms);

 private:
  std::map<std::string, uint64_t> last_xids_;  // The sequence number of each node's last Xid in its kernel log.
};

}  // namespace sparkd::core
