#pragma once

#include <cstdint>

// The part of NVML's binary interface that sparkd uses, so that building it needs no CUDA toolkit.
// tests/e2e/test_nvml.py compares every line with NVIDIA's nvml.h. NVML may be called from any thread.
namespace sparkd::agent::nvml {

using Status = unsigned;
inline constexpr Status kSuccess = 0;
inline constexpr Status kUninitialized = 1;
inline constexpr Status kNotSupported = 3;
inline constexpr Status kInsufficientSize = 7;
inline constexpr Status kDriverNotLoaded = 9;
inline constexpr Status kGpuIsLost = 15;
inline constexpr Status kResetRequired = 16;

inline constexpr unsigned kClockSm = 1;
inline constexpr unsigned kTemperatureGpu = 0;
inline constexpr unsigned kNameSize = 96;
inline constexpr uint64_t kValueNotAvailable = ~uint64_t{0};

inline constexpr uint64_t kIdle = 0x1;
inline constexpr uint64_t kClockSetting = 0x2;
inline constexpr uint64_t kPowerCap = 0x4;
inline constexpr uint64_t kHardwareSlowdown = 0x8;
inline constexpr uint64_t kSyncBoost = 0x10;
inline constexpr uint64_t kSoftwareThermal = 0x20;
inline constexpr uint64_t kHardwareThermal = 0x40;
inline constexpr uint64_t kPowerBrake = 0x80;
inline constexpr uint64_t kDisplayClock = 0x100;

using Device = void*;

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct Process {
  unsigned pid;
  uint64_t used_bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

template <typename Signature>
struct Function {
  using Type = Signature;
  const char* symbol;
};

inline constexpr Function<Status()> kInit{"nvmlInit_v2"};
inline constexpr Function<Status()> kShutdown{"nvmlShutdown"};
inline constexpr Function<const char*(Status)> kErrorString{"nvmlErrorString"};
inline constexpr Function<Status(char*, unsigned)> kDriverVersion{"nvmlSystemGetDriverVersion"};
inline constexpr Function<Status(unsigned*)> kCount{"nvmlDeviceGetCount_v2"};
inline constexpr Function<Status(unsigned, Device*)> kHandle{"nvmlDeviceGetHandleByIndex_v2"};
inline constexpr Function<Status(Device, char*, unsigned)> kName{"nvmlDeviceGetName"};
inline constexpr Function<Status(Device, Utilization*)> kUtilization{"nvmlDeviceGetUtilizationRates"};
inline constexpr Function<Status(Device, unsigned, unsigned*)> kClock{"nvmlDeviceGetClockInfo"};
inline constexpr Function<Status(Device, unsigned, unsigned*)> kMaxClock{"nvmlDeviceGetMaxClockInfo"};
inline constexpr Function<Status(Device, unsigned*)> kPower{"nvmlDeviceGetPowerUsage"};
inline constexpr Function<Status(Device, uint64_t*)> kEnergy{"nvmlDeviceGetTotalEnergyConsumption"};
inline constexpr Function<Status(Device, unsigned, unsigned*)> kTemperature{"nvmlDeviceGetTemperature"};
inline constexpr Function<Status(Device, uint64_t*)> kReasons{"nvmlDeviceGetCurrentClocksEventReasons"};
inline constexpr Function<Status(Device, uint64_t*)> kOldReasons{"nvmlDeviceGetCurrentClocksThrottleReasons"};
inline constexpr Function<Status(Device, Memory*)> kMemory{"nvmlDeviceGetMemoryInfo"};
inline constexpr Function<Status(Device, unsigned*, Process*)> kProcesses{"nvmlDeviceGetComputeRunningProcesses_v3"};
inline constexpr Function<Status(Device, unsigned, unsigned)> kLockClocks{"nvmlDeviceSetGpuLockedClocks"};
inline constexpr Function<Status(Device)> kUnlockClocks{"nvmlDeviceResetGpuLockedClocks"};

}  // namespace sparkd::agent::nvml
