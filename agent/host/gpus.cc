#include "agent/host/gpus.h"

#include <dlfcn.h>

#include <array>
#include <map>

#include "agent/host/amounts.h"
#include "agent/host/nvml_api.h"
#include "core/health/stuck_clock.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

using namespace nvml;

constexpr const char* kLibraryName = "libnvidia-ml.so.1";
constexpr std::chrono::seconds kRetryPause{10};

std::vector<pid_t> lineage_of(pid_t pid) {
  constexpr size_t kMaxLineage = 64;
  std::vector<pid_t> lineage;
  while (pid > 1 && lineage.size() < kMaxLineage) {
    lineage.push_back(pid);
    pid = platform::process_info(pid).value_or(platform::ProcessInfo()).parent;
  }
  return lineage;
}

void add_reasons(uint64_t bits, v1::GpuSample& gpu) {
  for (const auto& [bit, name] : {std::pair{kIdle, "idle"},
                                  {kClockSetting, "clock_setting"},
                                  {kPowerCap, "power_cap"},
                                  {kHardwareSlowdown, "hardware_slowdown"},
                                  {kSyncBoost, "sync_boost"},
                                  {kSoftwareThermal, "software_thermal"},
                                  {kHardwareThermal, "hardware_thermal"},
                                  {kPowerBrake, "power_brake"},
                                  {kDisplayClock, "display_clock"}}) {
    add_amount(*gpu.mutable_throttled(), name, (bits & bit) != 0 ? 1 : 0);
  }
}

}  // namespace

class GpuReader::Library {
 public:
  explicit Library(void* handle) : handle_(handle) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    if (initialised_) call(kShutdown);
    ::dlclose(handle_);
  }

  GpuReading read(ClockCap& cap) {
    GpuReading reading{.has_library = true};
    unsigned count = 0;
    status_ = initialised_ ? kSuccess : call(kInit);
    initialised_ = status_ == kSuccess;
    if (initialised_) status_ = call(kCount, &count);
    if (status_ == kSuccess) reading.sample.set_driver(text(kDriverVersion));
    if (status_ != kSuccess) reading.sample.set_error("NVML does not work: " + explain(status_));
    if (count > 0) apply(cap, count, reading.sample);
    for (unsigned index = 0; index < count; ++index) read_gpu(index, reading);
    if (count == 0 && status_ == kSuccess) reading.sample.set_error("NVML finds no GPU");
    return reading;
  }

 private:
  template <typename Signature>
  Signature* find(Function<Signature> function) const {
    return reinterpret_cast<Signature*>(::dlsym(handle_, function.symbol));
  }

  template <typename Signature, typename... Arguments>
  Status call(Function<Signature> function, Arguments... arguments) const {
    Signature* found = find(function);
    return found != nullptr ? found(arguments...) : kNotSupported;
  }

  // Most failures only mean that this GPU lacks the figure. The others are kept in status_.
  template <typename Signature, typename... Arguments>
  bool ask(Function<Signature> function, Arguments... arguments) {
    const Status status = call(function, arguments...);
    if (core::has(std::array{kUninitialized, kDriverNotLoaded, kGpuIsLost, kResetRequired}, status)) status_ = status;
    return status == kSuccess;
  }

  template <typename Signature, typename... Arguments>
  std::string text(Function<Signature> function, Arguments... arguments) {
    std::array<char, kNameSize + 1> buffer{};
    return ask(function, arguments..., buffer.data(), kNameSize) ? core::printable(buffer.data()) : "";
  }

  std::string explain(Status status) const {
    const auto describe = find(kErrorString);
    const char* words = describe != nullptr ? describe(status) : nullptr;
    return fmt::format("{} (code {})", core::printable(words != nullptr ? words : "an error"), status);
  }

  // Sets the cap when it changes, and again each time that the driver is loaded.
  void apply(ClockCap& cap, unsigned count, v1::NvmlSample& sample) {
    constexpr unsigned kIdleMhz = 200;
    const std::optional<uint32_t> mhz = cap.wanted();
    if (mhz && (mhz == 0U || mhz != cap_mhz_)) {
      Status status = kSuccess;
      for (unsigned index = 0; index < count && status == kSuccess; ++index) {
        Device device = nullptr;
        status = call(kHandle, index, &device);
        if (status == kSuccess)
          status = mhz == 0U ? call(kUnlockClocks, device) : call(kLockClocks, device, kIdleMhz, *mhz);
      }
      // A cap that was never allowed needs no lifting.
      if (status == kSuccess || (mhz == 0U && cap_mhz_ == 0)) {
        cap_mhz_ = *mhz;
        if (mhz == 0U) cap.note_lifted();
      } else {
        sample.set_clock_cap_error("NVML refuses to set it: " + explain(status));
      }
    }
    sample.set_clock_cap_mhz(cap_mhz_);
  }

  void read_gpu(unsigned index, GpuReading& reading) {
    Device device = nullptr;
    v1::GpuSample gpu;
    gpu.set_index(index);
    status_ = call(kHandle, index, &device);
    if (status_ == kSuccess) read_figures(device, gpu);
    if (status_ != kSuccess) {
      reading.sample.set_error(fmt::format("GPU {} does not work: {}", index, explain(status_)));
      return;
    }
    low_clocks_[index].judge(gpu, cap_mhz_);
    *reading.sample.add_gpus() = std::move(gpu);
    read_processes(device, reading.processes);
  }

  void read_figures(Device device, v1::GpuSample& gpu) {
    gpu.set_name(text(kName, device));
    if (Utilization percent{}; ask(kUtilization, device, &percent)) gpu.set_utilization_ratio(percent.gpu / 100.0);
    if (unsigned megahertz = 0; ask(kClock, device, kClockSm, &megahertz)) gpu.set_clock_hertz(megahertz * 1e6);
    if (unsigned megahertz = 0; ask(kMaxClock, device, kClockSm, &megahertz)) gpu.set_max_clock_hertz(megahertz * 1e6);
    if (unsigned milliwatts = 0; ask(kPower, device, &milliwatts)) gpu.set_power_watts(milliwatts / 1000.0);
    if (uint64_t millijoules = 0; ask(kEnergy, device, &millijoules))
      gpu.set_energy_joules(static_cast<double>(millijoules) / 1000);
    if (unsigned celsius = 0; ask(kTemperature, device, kTemperatureGpu, &celsius)) gpu.set_celsius(celsius);
    if (uint64_t bits = 0; ask(kReasons, device, &bits) || ask(kOldReasons, device, &bits)) add_reasons(bits, gpu);
    // GB10 has no memory of its own. Most drivers say so, and some answer with zeros.
    if (Memory memory{}; ask(kMemory, device, &memory) && memory.total > 0 && memory.total != kValueNotAvailable) {
      gpu.set_memory_total_bytes(static_cast<double>(memory.total));
      gpu.set_memory_used_bytes(static_cast<double>(memory.used));
    }
  }

  void read_processes(Device device, std::vector<GpuProcess>& processes) const {
    for (const unsigned room : {32U, 4096U}) {
      std::vector<Process> listed(room);
      unsigned count = room;
      const Status status = call(kProcesses, device, &count, listed.data());
      if (status == kInsufficientSize) continue;
      listed.resize(status == kSuccess ? std::min(count, room) : 0);
      for (const Process& it : listed) {
        processes.push_back({lineage_of(static_cast<pid_t>(it.pid)),
                             it.used_bytes != kValueNotAvailable ? std::optional(it.used_bytes) : std::nullopt});
      }
      return;
    }
  }

  void* handle_;
  bool initialised_ = false;
  Status status_ = kSuccess;
  uint32_t cap_mhz_ = 0;
  std::map<unsigned, core::StuckClockDetector> low_clocks_;
};

GpuReader::GpuReader(std::shared_ptr<ClockCap> cap) : cap_(std::move(cap)) {}
GpuReader::~GpuReader() = default;

GpuReading GpuReader::read() {
  if (std::chrono::steady_clock::now() < retry_at_) return failure_;
  if (!library_) {
    if (void* handle = ::dlopen(kLibraryName, RTLD_NOW | RTLD_LOCAL)) library_ = std::make_unique<Library>(handle);
  }
  GpuReading reading = library_ ? library_->read(*cap_) : GpuReading();
  if (!reading.sample.gpus().empty()) return reading;
  if (!library_) reading.sample.set_error(fmt::format("{} cannot be loaded; install the NVIDIA driver", kLibraryName));
  // Letting go of the library lets the driver be reloaded or upgraded.
  library_.reset();
  retry_at_ = std::chrono::steady_clock::now() + kRetryPause;
  return failure_ = reading;
}

std::optional<uint64_t> gpu_memory_of(pid_t root, const std::vector<GpuProcess>& processes) {
  std::optional<uint64_t> total;
  for (const GpuProcess& process : processes) {
    if (!core::has(process.lineage, root)) continue;
    if (!process.bytes) return std::nullopt;
    total = total.value_or(0) + *process.bytes;
  }
  return total;
}

}  // namespace sparkd::agent
