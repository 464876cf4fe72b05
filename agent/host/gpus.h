#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "agent/host/clock_cap.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

struct GpuProcess {
  std::vector<pid_t> lineage;  // The process, its parent, and so on.
  std::optional<uint64_t> bytes;
};

struct GpuReading {
  bool has_library = false;
  v1::NvmlSample sample;
  std::vector<GpuProcess> processes;
};

// Sums what `root` and its descendants hold. Returns nothing if NVML lists none of them, or cannot tell for one.
std::optional<uint64_t> gpu_memory_of(pid_t root, const std::vector<GpuProcess>& processes);

// Samples the GPUs through NVML, which it loads when it can, and caps their clocks. Give it a thread of its own, since
// a broken driver can block any call for good.
class GpuReader {
 public:
  explicit GpuReader(std::shared_ptr<ClockCap> cap);
  ~GpuReader();

  GpuReading read();

 private:
  class Library;

  std::shared_ptr<ClockCap> cap_;
  std::unique_ptr<Library> library_;
  GpuReading failure_;
  std::chrono::steady_clock::time_point retry_at_;
};

}  // namespace sparkd::agent
