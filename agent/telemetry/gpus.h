#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

struct GpuProcess {
  std::vector<pid_t> lineage;  // Itself, its parent, and so on.
  std::optional<uint64_t> bytes;
};

struct GpuReading {
  bool has_library = false;
  v1::NvmlSample sample;
  std::vector<GpuProcess> processes;
};

// What `root` and its descendants hold. Nothing if NVML lists none of them, or cannot tell for one.
std::optional<uint64_t> gpu_memory_of(pid_t root, const std::vector<GpuProcess>& processes);

// Samples the GPUs through NVML, which it loads when it can. A broken driver can block any call for good.
class GpuReader {
 public:
  GpuReader();
  ~GpuReader();

  GpuReading read();

 private:
  class Library;

  std::unique_ptr<Library> library_;
  GpuReading failure_;
  std::chrono::steady_clock::time_point retry_at_;
};

}  // namespace sparkd::agent
