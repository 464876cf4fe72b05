#pragma once

#include "agent/assets/ledger.h"
#include "agent/assets/shelf.h"
#include "agent/docker/api.h"
#include "agent/host/owner.h"

// Listing, verifying and clearing away what a node keeps.
namespace sparkd::agent {

inline constexpr const char* kCacheSubject = "cache ";  // Of a compile cache's ledger.

struct Stocktaking {
  const v1::StockOrder& order;
  Ledgers& ledgers;
  // Runs `removal` unless a rank or a pull uses the name, and lets none begin meanwhile. False if it is in use.
  std::function<Result<bool>(const std::string& name, const std::function<Result<>()>& removal)> unless_used;
  Reading reading;
};

using Items = std::vector<v1::Item>;

// Each returns what it has listed, verified or removed.
Result<Items> take_model_stock(const Stocktaking& taking, const Owner& owner, const Path& compile_caches);
Result<Items> take_image_stock(const Stocktaking& taking, DockerApi& docker);

}  // namespace sparkd::agent
