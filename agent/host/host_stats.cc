#include "agent/host/host_stats.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>

#include <re2/re2.h>

#include "agent/host/amounts.h"

namespace sparkd::agent {
namespace {

using platform::list_folder;
using platform::read_attribute;

std::string text_of(const Path& file) {
  return platform::read_file(file).value_or("");
}

// Returns the number after the first word of the line that starts with `key`.
std::optional<double> figure_in(const std::string& text, const std::string& key) {
  const size_t at = text.starts_with(key) ? 0 : text.find('\n' + key);
  if (at == std::string::npos) return std::nullopt;
  const core::Strings words = core::words_of(text.substr(at, text.find('\n', at + 1) - at));
  return words.size() > 1 ? core::to_number(words[1]) : std::nullopt;
}

// Returns the total CPU time, and the busy part of it.
std::pair<double, double> cpu_time(const v1::HostSample& sample) {
  std::pair<double, double> seconds;
  for (const v1::Amount& mode : sample.cpu_seconds()) {
    seconds.first += mode.value();
    if (mode.name() != "idle" && mode.name() != "iowait") seconds.second += mode.value();
  }
  return seconds;
}

void add_processors(const Path& root, const v1::HostSample& before, v1::HostSample& sample) {
  constexpr std::array kModes{"user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"};
  const std::string text = text_of(root / "proc/stat");
  const core::Strings ticks = core::words_of(text.substr(0, text.find('\n')));
  for (size_t mode = 0; mode < kModes.size() && mode + 1 < ticks.size(); ++mode) {
    if (const auto count = core::to_number(ticks[mode + 1]))
      add_amount(*sample.mutable_cpu_seconds(), kModes.at(mode), *count / static_cast<double>(::sysconf(_SC_CLK_TCK)));
  }
  for (size_t at = 0; (at = text.find("\ncpu", at + 1)) != std::string::npos;) sample.set_cpus(sample.cpus() + 1);
  if (const auto boot = figure_in(text, "btime ")) sample.set_boot_unix_seconds(*boot);
  const auto [all, busy] = cpu_time(sample);
  const auto [all_before, busy_before] = cpu_time(before);
  if (all_before > 0 && all > all_before)
    sample.set_cpu_busy_ratio(std::clamp((busy - busy_before) / (all - all_before), 0.0, 1.0));
}

void add_pressure(const Path& root, v1::HostSample& sample) {
  for (const char* resource : {"cpu", "io", "memory"}) {
    for (const std::string& line : core::split(text_of(root / "proc/pressure" / resource), '\n')) {
      const auto microseconds = core::to_number(line.substr(line.rfind('=') + 1));
      if (!microseconds) continue;
      add_amount(
          line.starts_with("some") ? *sample.mutable_some_stalled_seconds() : *sample.mutable_full_stalled_seconds(),
          resource, *microseconds / 1e6);
    }
  }
}

// Only whole drives are read, so that no byte counts twice.
void add_disks(const Path& root, v1::HostSample& sample) {
  static const RE2 drive(R"(nvme\d+n\d+|mmcblk\d+|(?:sd|vd|xvd)[a-z]+)");
  constexpr double kSectorBytes = 512;
  for (const std::string& line : core::split(text_of(root / "proc/diskstats"), '\n')) {
    if (core::contains(line, " loop")) continue;  // Ubuntu has dozens of loop devices.
    const core::Strings fields = core::words_of(line);
    if (fields.size() < 10 || !RE2::FullMatch(fields[2], drive)) continue;
    if (const auto read = core::to_number(fields[5]))
      add_amount(*sample.mutable_disk_read_bytes(), fields[2], *read * kSectorBytes);
    if (const auto written = core::to_number(fields[9]))
      add_amount(*sample.mutable_disk_written_bytes(), fields[2], *written * kSectorBytes);
  }
}

std::optional<dev_t> device_of(const Path& path) {
  struct stat info{};
  return ::stat(path.c_str(), &info) == 0 ? std::optional(info.st_dev) : std::nullopt;
}

}  // namespace

v1::Health read_memory(const Path& root) {
  const std::string text = text_of(root / "proc/meminfo");
  v1::Health health;
  for (const auto& [key, set] : {std::pair{"MemTotal:", &v1::Health::set_memory_total_bytes},
                                 {"MemAvailable:", &v1::Health::set_memory_available_bytes},
                                 {"MemFree:", &v1::Health::set_memory_free_bytes},
                                 {"Cached:", &v1::Health::set_memory_cached_bytes},
                                 {"SwapTotal:", &v1::Health::set_swap_total_bytes},
                                 {"SwapFree:", &v1::Health::set_swap_free_bytes}}) {
    if (const auto kib = figure_in(text, key); kib >= 0 && kib < 1e15)
      (health.*set)(static_cast<uint64_t>(*kib) * 1024);
  }
  return health;
}

v1::HostSample read_host(const Path& root, const v1::HostSample& before) {
  v1::HostSample sample;
  add_processors(root, before, sample);
  add_pressure(root, sample);
  add_disks(root, sample);
  return sample;
}

// A sensor is named after its device, since a Spark has four chips called mlx5, and hwmon's numbers change at a boot.
v1::HostSample read_temperatures(const Path& root) {
  v1::HostSample sample;
  constexpr std::string_view kInput = "_input";
  for (const std::string& monitor : list_folder(root / "sys/class/hwmon")) {
    const Path folder = root / "sys/class/hwmon" / monitor;
    const std::string chip = read_attribute(folder / "name");
    std::error_code missing;
    const std::string device = std::filesystem::read_symlink(folder / "device", missing).filename();
    for (const std::string& file : list_folder(folder)) {
      if (!file.starts_with("temp") || !file.ends_with(kInput)) continue;
      const std::optional<int64_t> millidegrees = read_integer(folder / file);
      if (!millidegrees) continue;
      v1::Temperature& temperature = *sample.add_temperatures();
      temperature.set_chip(core::printable(chip));
      temperature.set_sensor(core::printable(
          fmt::format("{}/{}", device.empty() ? monitor : device, file.substr(0, file.size() - kInput.size()))));
      temperature.set_celsius(static_cast<double>(*millidegrees) / 1000);
    }
  }
  return sample;
}

std::optional<v1::FilesystemSample> read_filesystem(const Path& folder) {
  std::error_code error;
  Path path = std::filesystem::weakly_canonical(folder, error);
  while (path.has_relative_path() && !device_of(path)) path = path.parent_path();
  struct statvfs info{};
  if (error || ::statvfs(path.c_str(), &info) != 0 || info.f_blocks == 0) return std::nullopt;
  while (path.has_relative_path() && device_of(path.parent_path()) == device_of(path)) path = path.parent_path();
  v1::FilesystemSample sample;
  sample.set_mount_point(core::printable(path.native()));
  sample.set_size_bytes(info.f_blocks * info.f_frsize);
  sample.set_available_bytes(info.f_bavail * info.f_frsize);
  return sample;
}

}  // namespace sparkd::agent
