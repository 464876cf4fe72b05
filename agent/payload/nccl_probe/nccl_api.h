#pragma once

#include <cstddef>

// The part of the binary interfaces of NCCL and the CUDA runtime that the probe uses, so that building it needs
// neither. tests/e2e/test_nccl_probe.py compares every line with NVIDIA's headers. Any thread.
namespace nccl_probe {

using Status = unsigned;
inline constexpr Status kSuccess = 0;
inline constexpr Status kNcclCudaError = 1;
inline constexpr unsigned kFloat32 = 7;
inline constexpr unsigned kSum = 0;
inline constexpr unsigned kHostToDevice = 1;
inline constexpr unsigned kDeviceToHost = 2;
inline constexpr size_t kIdBytes = 128;

using Communicator = void*;
using Stream = void*;

struct UniqueId {
  char bytes[kIdBytes];
};

template <typename Signature>
struct Function {
  using Type = Signature;
  const char* symbol;
  Signature* call = nullptr;
};

struct Api {
  Function<Status(int*)> version{"ncclGetVersion"};
  Function<const char*(Status)> nccl_error{"ncclGetErrorString"};
  Function<Status(UniqueId*)> unique_id{"ncclGetUniqueId"};
  Function<Status(Communicator*, int, UniqueId, int)> init{"ncclCommInitRank"};
  Function<Status(const void*, void*, size_t, unsigned, unsigned, Communicator, Stream)> all_reduce{"ncclAllReduce"};
  Function<Status(Communicator, Status*)> async_error{"ncclCommGetAsyncError"};

  Function<const char*(Status)> cuda_error{"cudaGetErrorString"};
  Function<Status(int)> set_device{"cudaSetDevice"};
  Function<Status(void**, size_t)> allocate{"cudaMalloc"};
  Function<Status(void*, int, size_t)> fill{"cudaMemset"};
  Function<Status(void*, const void*, size_t, unsigned)> copy{"cudaMemcpy"};
  Function<Status(Stream*)> make_stream{"cudaStreamCreate"};
  Function<Status(Stream)> query{"cudaStreamQuery"};
};
inline constexpr Status kNotReady = 600;

}  // namespace nccl_probe
