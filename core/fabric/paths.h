#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::core {

// A way for bulk data. Each hop is a node that is connected to; the last is the one that has the data.
struct TransferPath {
  struct Hop {
    std::string node;
    std::string address;
    Strings from;  // On the fabric, the addresses of the node before it.
  };
  v1::Route::Kind kind = v1::Route::FABRIC;
  std::vector<Hop> hops;
};

// Best first: every fabric link that the two share, or else the shortest chains of them; then the fastest other
// subnet; then the node's own address. An interface is the fabric's if it has RDMA, or if its owner says so.
std::vector<TransferPath> find_transfer_paths(const std::map<std::string, v1::Inventory>& nodes,
                                              const std::string& from, const std::string& to);

}  // namespace sparkd::core
