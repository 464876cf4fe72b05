#include "agent/host/telemetry.h"

#include "agent/host/amounts.h"
#include "agent/host/host_stats.h"
#include "agent/host/links.h"
#include "agent/host/xids.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kPeriod{2};
constexpr std::chrono::seconds kDeadline{5};

auto host_reader(const Path& root) {
  return [root, xids = std::make_shared<XidReader>(root), last = v1::HostSample()]() mutable {
    v1::Health health;
    *health.mutable_host() = last = read_host(root, last);
    if (const auto counted = xids->read()) *health.mutable_xids() = *counted;
    return health;
  };
}

auto link_reader(const Path& root) {
  return [links = LinkReader(root)]() mutable {
    std::set<std::string> addressed;
    for (const platform::LocalAddress& address : platform::local_addresses()) addressed.insert(address.interface);
    return links.read(addressed, LinkReader::Clock::now());
  };
}

}  // namespace

Telemetry::Telemetry(const platform::Loop& loop, const Path& sysroot, v1::Inventory inventory,
                     const std::shared_ptr<ClockCap>& cap)
    : loop_(loop),
      inventory_(std::move(inventory)),
      host_(kPeriod, kDeadline, host_reader(sysroot)),
      temperatures_(kPeriod, kDeadline, [sysroot] { return read_temperatures(sysroot); }),
      links_(kPeriod, kDeadline, link_reader(sysroot)),
      gpus_(kPeriod, kDeadline, [gpus = std::make_shared<GpuReader>(cap)] { return gpus->read(); }) {}

void Telemetry::watch_filesystem(const Path& folder) {
  loop_.assert_current();
  filesystems_.try_emplace(folder, 10s, kDeadline, [folder] { return read_filesystem(folder); });
}

std::vector<std::function<void(std::chrono::steady_clock::time_point)>> Telemetry::refresh() const {
  loop_.assert_current();
  std::vector waits{host_.refresh(), temperatures_.refresh(), links_.refresh(), gpus_.refresh()};
  for (const auto& [folder, sampler] : filesystems_) waits.push_back(sampler.refresh());
  return waits;
}

GpuActivity Telemetry::gpus() const {
  GpuReading reading = gpus_.latest().value_or(GpuReading());
  return {core::gpu_state(inventory_, reading.sample), std::move(reading.processes)};
}

void Telemetry::add_samples(const v1::Inventory& inventory, const RankRoots& ranks, v1::Health& health) const {
  loop_.assert_current();
  if (const auto host = host_.latest()) health.MergeFrom(*host);
  if (const auto temperatures = temperatures_.latest()) health.mutable_host()->MergeFrom(*temperatures);
  for (v1::LinkSample& link : links_.latest().value_or(std::vector<v1::LinkSample>()))
    *health.add_links() = std::move(link);
  for (const auto& [folder, sampler] : filesystems_) {
    const std::optional<v1::FilesystemSample> sample = sampler.latest().value_or(std::nullopt);
    if (sample &&
        std::ranges::count(health.filesystems(), sample->mount_point(), &v1::FilesystemSample::mount_point) == 0)
      *health.add_filesystems() = *sample;
  }
  add_gpus(inventory, ranks, health);
  if (!health.has_nvml() && inventory.gpus() == 0) health.clear_xids();
}

void Telemetry::add_gpus(const v1::Inventory& inventory, const RankRoots& ranks, v1::Health& health) const {
  if (gpus_.overdue())
    health.mutable_nvml()->set_error(
        fmt::format("NVML has not answered within {} s; the driver may hang", kDeadline.count()));
  const std::optional<GpuReading> reading = gpus_.latest();
  if (!reading || (!reading->has_library && inventory.gpus() == 0)) return;
  *health.mutable_nvml() = reading->sample;
  for (const auto& [attempt, root] : ranks) {
    if (const auto bytes = gpu_memory_of(root, reading->processes))
      add_amount(*health.mutable_nvml()->mutable_memory_bytes(), attempt, static_cast<double>(*bytes));
  }
}

}  // namespace sparkd::agent
