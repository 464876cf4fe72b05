#include "agent/payload/nccl_probe/all_reduce.h"

#include <sched.h>

#include <algorithm>

namespace nccl_probe {
namespace {

// The GPU's buffers are filled and checked through this piece of the host's memory.
std::array<float, size_t{1} << 18U> piece;

// Sums of these values are exact, and the prime keeps a block that lands in the wrong place from passing.
float value_at(size_t index, int factor) {
  return static_cast<float>(((index % 251) + 1) * factor);
}

}  // namespace

// An error of CUDA says nothing about the fabric.
bool AllReduce::cuda(const char* call, Status status) {
  if (status != kSuccess) error_ = outcome(Verdict::kCannotRun, "%s: %s", call, api_.cuda_error.call(status));
  return status == kSuccess;
}

bool AllReduce::nccl(const char* call, Status status) {
  if (status != kSuccess)
    error_ = outcome(status == kNcclCudaError ? Verdict::kCannotRun : Verdict::kFailed, "%s: %s", call,
                     api_.nccl_error.call(status));
  return status == kSuccess;
}

Outcome AllReduce::prepare() {
  bool fine = cuda("no GPU can be used", api_.set_device.call(0)) &&
              cuda(api_.make_stream.symbol, api_.make_stream.call(&stream_)) &&
              cuda(api_.allocate.symbol, api_.allocate.call(reinterpret_cast<void**>(&sent_), bytes_)) &&
              cuda(api_.allocate.symbol, api_.allocate.call(reinterpret_cast<void**>(&received_), bytes_));
  for (size_t begin = 0; fine && begin < bytes_ / sizeof(float); begin += piece.size()) {
    for (size_t at = 0; at < piece.size(); ++at) piece[at] = value_at(begin + at, rank_ + 1);
    fine = cuda(api_.copy.symbol, api_.copy.call(sent_ + begin, piece.data(), sizeof piece, kHostToDevice));
  }
  Outcome ready;
  if (fine && rank_ == 0) fine = nccl(api_.unique_id.symbol, api_.unique_id.call(&ready.id));
  return fine ? ready : error_;
}

// A link that breaks shows only as an asynchronous error, and the stream would never end.
bool AllReduce::reduce(size_t count, int rounds, double& seconds_each) {
  const double began = now_seconds();
  for (int round = 0; round < rounds; ++round) {
    if (!nccl(api_.all_reduce.symbol,
              api_.all_reduce.call(sent_, received_, count, kFloat32, kSum, communicator_, stream_)))
      return false;
  }
  Status status = kNotReady;
  while ((status = api_.query.call(stream_)) == kNotReady) {
    Status later = kSuccess;
    if (!nccl(api_.async_error.symbol, api_.async_error.call(communicator_, &later)) ||
        !nccl(api_.all_reduce.symbol, later))
      return false;
    ::sched_yield();
  }
  seconds_each = (now_seconds() - began) / rounds;
  return cuda(api_.query.symbol, status);
}

// Checks the first `count` sums, and then wipes them so that the next check cannot pass on stale ones.
bool AllReduce::check(size_t count) {
  for (size_t begin = 0; begin < count; begin += piece.size()) {
    if (!cuda(api_.copy.symbol, api_.copy.call(piece.data(), received_ + begin, sizeof piece, kDeviceToHost)))
      return false;
    for (size_t at = 0; at < std::min(piece.size(), count - begin); ++at) {
      const float right = value_at(begin + at, ranks_ * (ranks_ + 1) / 2);
      if (piece[at] == right) continue;
      error_ = outcome(Verdict::kFailed, "the all-reduce is wrong: element %zu is %g, and not %g", begin + at,
                       static_cast<double>(piece[at]), static_cast<double>(right));
      return false;
    }
  }
  // The copy waits for the wiping, which would otherwise count towards the next timing.
  return cuda(api_.fill.symbol, api_.fill.call(received_, 0, bytes_)) &&
         cuda(api_.copy.symbol, api_.copy.call(piece.data(), received_, sizeof(float), kDeviceToHost));
}

// A slow link gets fewer rounds. Every rank must run the same number, so they take the mean of their proposals.
bool AllReduce::agree_on_rounds(double seconds_each, int& rounds) {
  constexpr double kBudgetSeconds = 2;
  auto proposal = static_cast<float>(std::clamp(kBudgetSeconds / seconds_each, 1.0, 20.0));
  if (!cuda(api_.copy.symbol, api_.copy.call(received_, &proposal, sizeof proposal, kHostToDevice)) ||
      !nccl(api_.all_reduce.symbol,
            api_.all_reduce.call(received_, received_, 1, kFloat32, kSum, communicator_, stream_)) ||
      !cuda(api_.copy.symbol, api_.copy.call(&proposal, received_, sizeof proposal, kDeviceToHost)))
    return false;
  rounds = static_cast<int>(std::clamp(proposal / static_cast<float>(ranks_), 1.0F, 20.0F));
  return true;
}

Outcome AllReduce::run(const UniqueId& id) {
  constexpr size_t kFew = 256;
  constexpr int kSmallRounds = 200;
  const size_t all = bytes_ / sizeof(float);
  double seconds = 0;
  int rounds = 1;
  doing_ = "connecting the ranks";
  if (!cuda(api_.set_device.symbol, api_.set_device.call(0)) ||
      !nccl(api_.init.symbol, api_.init.call(&communicator_, ranks_, id, rank_)))
    return error_;
  // NCCL connects its channels in the first all-reduce of each size, so those rounds are not timed.
  doing_ = "in the first all-reduce";
  if (!reduce(kFew, 1, seconds) || !check(kFew)) return error_;
  doing_ = "in the large all-reduces";
  if (!reduce(all, 1, seconds) || !check(all) || !agree_on_rounds(seconds, rounds) || !reduce(all, rounds, seconds) ||
      !check(all))
    return error_;
  bus_bytes_per_second = static_cast<double>(bytes_) / seconds * 2 * (ranks_ - 1) / ranks_;
  // One untimed round lines the ranks up again.
  doing_ = "in the small all-reduces";
  if (!reduce(kFew, 1, seconds) || !reduce(kFew, kSmallRounds, latency_seconds) || !check(kFew)) return error_;
  return {};
}

}  // namespace nccl_probe
