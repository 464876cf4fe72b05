#pragma once

#include <atomic>

#include "agent/payload/nccl_probe/note.h"

namespace probe {

// The work on the GPU. Any call may block for good.
class Exercise {
 public:
  Exercise(const Api& api, int rank, int ranks, size_t bytes) : api_(api), rank_(rank), ranks_(ranks), bytes_(bytes) {}

  // Takes twice `bytes` of the GPU's memory. Rank 0's note has the id that all ranks need.
  Note prepare();
  Note run(const UniqueId& id);

  // For any thread.
  const char* doing() const { return doing_; }
  // Once run() has passed.
  double latency_seconds = 0;
  double bus_bytes_per_second = 0;

 private:
  // These are false once `trouble_` is set.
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
  Note trouble_;
};

}  // namespace probe
