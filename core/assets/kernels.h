#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/mounts.h"
#include "sparkd/v1/assets.pb.h"

// Chooses the files of a compile cache that another node may get. Pure; any thread.
namespace sparkd::core {

// A regular file of a compile cache. Its path is relative to the cache.
struct CacheFile {
  v1::File file;
  int64_t changed_ns = 0;  // Unlike the time of modification, this is recent for a file that a peer has sent.
};

// Tells whether a file of that path may go from one node's cache to another's.
bool is_kernel_file(const std::string& cache, const std::string& path);

// Returns the time from which a cache's files may be the image's, or nothing if none can be. What a cache held before
// its first known use may be the first image's, since the owner's own launcher has probably run the same.
std::optional<int64_t> kernels_since(const v1::HashCacheFile& cache, const std::string& image_identity);

// Returns the files to offer. Those of one folder depend on each other, so they go together: if one has changed since
// `since_ns`, and none is still being written.
std::vector<v1::File> select_kernels(const std::string& cache, const std::vector<CacheFile>& files, int64_t since_ns,
                                     int64_t now_ns);

}  // namespace sparkd::core
