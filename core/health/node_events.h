#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/cluster.h"

namespace sparkd::core {

// The events that a node's health gives rise to.
class NodeEvents {
 public:
  // `view` still has the report before this one. `known` is false for the first since the controller started.
  std::vector<v1::Event> read(const NodeView& view, const v1::Health& health, bool known, int64_t unix_ms);

 private:
  std::map<std::string, uint64_t> last_xids_;  // Their numbers in each node's log.
};

}  // namespace sparkd::core
