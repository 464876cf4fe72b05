#pragma once

#include <atomic>

#include "agent/payload/nccl_probe/outcome.h"

namespace nccl_probe {

// Runs, checks and times all-reduces on the GPU. Any call may block for good, so a worker thread makes them.
class AllReduce {
 public:
  AllReduce(const Api& api, int rank, int ranks, size_t bytes) : api_(api), rank_(rank), ranks_(ranks), bytes_(bytes) {}

  // Takes twice `bytes` of the GPU's memory. Rank 0's outcome has the id that all ranks need.
  Outcome prepare();
  Outcome run(const UniqueId& id);

  // Says what the worker is doing. Any thread may call this.
  const char* doing() const { return doing_; }
  // The two figures are valid once run() has passed.
  double latency_seconds = 0;
  double bus_bytes_per_second = 0;

 private:
  // Each of these methods sets `error_` when it returns false.
  bool cuda(const char* call, Status status);
  bool nccl(const char* call, Status status);
  bool reduce(size_t count, int rounds, double& seconds_each);
  bool check(size_t count);
  bool agree_on_rounds(double seconds_each, int& rounds);

  const Api& api_;
  const int rank_;
  const int ranks_;
  const size_t bytes_;
  float* sent_ = nullptr;
  float* received_ = nullptr;
  Stream stream_ = nullptr;
  Communicator communicator_ = nullptr;
  std::atomic<const char*> doing_ = "starting CUDA";
  Outcome error_;
};

}  // namespace nccl_probe
