#include "core/assets/kernels.h"

#include <set>

#include <re2/re2.h>

#include "core/assets/asset.h"

namespace sparkd::core {

bool is_kernel_file(const std::string& cache, const std::string& path) {
  // A rank that finds autotune results skips an exchange in which the others then wait, and a start-up plan holds one
  // node's free memory. ninja's `.ninja_log` is no log in this sense: without it, ninja builds everything again.
  static const RE2 private_name(R"((?i:.*autotun.*)|.*\.best_config|startup_plan.*)"
                                R"(|logs?|.*\.log(\.\d+)?|locks?|.*\.lock|\.ninja_lock)"
                                R"(|\.?tmp(\w{8}|[._-].*)?|.*\.(tmp|temp|part|incomplete)([._-].*)?|\.sparkd-.*)",
                                RE2::Latin1);
  if (!is_safe_path(path) || contains(path, "\n")) return false;
  // Kernels lie in folders. The files beside those describe the node, as vLLM's test of its GPUs does.
  if (!contains(path, "/")) return cache == kDriverCache && path == "index";
  return std::ranges::none_of(split(path, '/'), [](const auto& name) { return RE2::FullMatch(name, private_name); });
}

std::optional<int64_t> kernels_since(const v1::HashCacheFile& cache, const std::string& image_identity) {
  if (cache.first_used_ns().empty()) return 0;
  const auto found = cache.first_used_ns().find(image_identity);
  return found == cache.first_used_ns().end() ? std::nullopt : std::optional(found->second);
}

std::vector<v1::File> select_kernels(const std::string& cache, const std::vector<CacheFile>& files, int64_t since_ns,
                                     int64_t now_ns) {
  constexpr int64_t kQuietNs = 2'000'000'000;
  const auto folder_of = [](const v1::File& it) { return it.path().substr(0, it.path().rfind('/') + 1); };
  std::vector<v1::File> selected;
  std::set<std::string> recent;
  std::set<std::string> busy;
  for (const auto& [file, changed_ns] : files) {
    if (!is_kernel_file(cache, file.path())) continue;
    selected.push_back(file);
    if (changed_ns >= since_ns) recent.insert(folder_of(file));
    if (file.written_ns() > now_ns - kQuietNs && file.written_ns() < now_ns + kQuietNs) busy.insert(folder_of(file));
  }
  std::erase_if(selected,
                [&](const v1::File& it) { return !recent.contains(folder_of(it)) || busy.contains(folder_of(it)); });
  return selected;
}

}  // namespace sparkd::core
