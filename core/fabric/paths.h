#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/assets.pb.h"

// Finds the paths over which one node copies assets from another. Pure; any thread.
namespace sparkd::core {

// A path for bulk data. Each hop is a node to connect to, and the last one has the data.
struct TransferPath {
  struct Hop {
    std::string node;
    std::string address;
    Strings from;  // The fabric addresses of the previous node.
  };
  v1::Route::Kind kind = v1::Route::FABRIC;
  std::vector<Hop> hops;
};

// Returns the paths, best first: every fabric link that the two nodes share, or else the shortest chains of links; then
// the fastest other subnet; then the node's own address. A fabric interface has RDMA, or was named by its owner.
std::vector<TransferPath> find_transfer_paths(const std::map<std::string, v1::Inventory>& nodes,
                                              const std::string& from, const std::string& to);

}  // namespace sparkd::core
