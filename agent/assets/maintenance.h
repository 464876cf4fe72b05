#pragma once

#include "agent/assets/hash_cache.h"
#include "agent/assets/model_store.h"
#include "agent/host/owner.h"
#include "agent/runtime/image_store.h"

// Lists, verifies, archives and removes the models and images of a node. These block, and any thread may call them.
namespace sparkd::agent {

inline constexpr const char* kCompileCacheSubject = "cache ";  // Prefixes the name of a compile cache's HashCache.

struct Maintenance {
  const v1::MaintenanceRequest& request;
  HashCaches& hash_caches;
  // Runs `removal` unless a rank or a pull uses the name, and lets none begin meanwhile. Returns false if it is in use.
  std::function<Result<bool>(const std::string& name, const std::function<Result<>()>& removal)> unless_used;
  ReadContext progress;
  std::function<void(const std::string&)> warn;
};

using Items = std::vector<v1::Item>;

// Each returns what it has listed, verified or removed.
Result<Items> maintain_models(const Maintenance& maintenance, const Owner& owner, const Path& compile_caches);
Result<Items> maintain_images(const Maintenance& maintenance, ImageStore& images);

Result<v1::ArchiveReply> archive_model(const v1::ArchiveRequest& request, const Maintenance& maintenance,
                                       const Path& cache);

}  // namespace sparkd::agent
