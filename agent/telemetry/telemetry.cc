#include "agent/telemetry/telemetry.h"

#include "agent/telemetry/amounts.h"
#include "agent/telemetry/host.h"
#include "agent/telemetry/links.h"
#include "agent/telemetry/xids.h"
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

Telemetry::Telemetry(const Path& sysroot, v1::Inventory inventory, const std::shared_ptr<ClockCap>& cap, Edges edges)
    : edges_(std::move(edges)),
      inventory_(std::move(inventory)),
      host_(kPeriod, kDeadline, host_reader(sysroot)),
      temperatures_(kPeriod, kDeadline, [sysroot] { return read_temperatures(sysroot); }),
      links_(kPeriod, kDeadline, link_reader(sysroot)),
      gpus_(kPeriod, kDeadline, [gpus = std::make_shared<GpuReader>(cap)] { return gpus->read(); }) {}

void Telemetry::watch_filesystem(const Path& folder) {
  filesystems_.try_emplace(folder, 10s, kDeadline, [folder] { return read_filesystem(folder); });
}

void Telemetry::follow(const std::vector<RunningRank>& ranks) {
  std::erase_if(followed_, [&](auto& entry) {
    if (std::ranges::any_of(ranks, [&](const RunningRank& it) { return it.site.attempt == entry.first; })) return false;
    for (const std::stop_source& thread : entry.second.threads) thread.request_stop();
    return true;
  });
  for (const RunningRank& rank : ranks) {
    if (rank.release.command().empty()) continue;
    Followed& followed = followed_[rank.site.attempt];
    const auto start = [&](const auto& work) {
      followed.threads.push_back(
          workers_.start([work, watch = followed.watch](const std::stop_token& stop) { work(*watch, stop); }));
    };
    if (!followed.watch) {
      followed.watch = std::make_shared<RankWatch>(rank, edges_.executor(rank.site.spec));
      start(std::mem_fn(&RankWatch::read_log));
      if (!rank.serving) {
        start(std::mem_fn(&RankWatch::watch_drawing));
        followed.while_starting = followed.threads.back();
      }
      start([this, spec = rank.site.spec](RankWatch& watch, const std::stop_token& stop) {
        watch.sample_work([this] { return gpus(); }, [&] { edges_.while_loading(spec); }, stop);
      });
    }
    followed.watch->set_serving(rank.serving);
    if (rank.serving) followed.while_starting.request_stop();
    if (!rank.ready || std::exchange(followed.ready, true)) continue;
    start(std::mem_fn(&RankWatch::send_requests));
    if (!rank.release.probe().metrics_path().empty())
      start([this](RankWatch& watch, const std::stop_token& stop) { watch.scrape(edges_.send, stop); });
  }
}

std::vector<std::function<void(std::chrono::steady_clock::time_point)>> Telemetry::refresh() const {
  std::vector waits{host_.refresh(), temperatures_.refresh(), links_.refresh(), gpus_.refresh()};
  for (const auto& [folder, sampler] : filesystems_) waits.push_back(sampler.refresh());
  return waits;
}

RankWatch::Gpus Telemetry::gpus() const {
  GpuReading reading = gpus_.latest().value_or(GpuReading());
  return {core::gpu_state(inventory_, reading.sample), std::move(reading.processes)};
}

void Telemetry::add_to(v1::RankReport& report) const {
  if (const auto followed = followed_.find(report.attempt()); followed != followed_.end())
    followed->second.watch->add_to(report);
}

void Telemetry::add_samples(const v1::Inventory& inventory, v1::Health& health) const {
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
  add_gpus(inventory, health);
  if (!health.has_nvml() && inventory.gpus() == 0) health.clear_xids();
}

void Telemetry::add_gpus(const v1::Inventory& inventory, v1::Health& health) const {
  if (gpus_.overdue())
    health.mutable_nvml()->set_trouble(
        fmt::format("NVML has not answered within {} s; the driver may hang", kDeadline.count()));
  const std::optional<GpuReading> reading = gpus_.latest();
  if (!reading || (!reading->has_library && inventory.gpus() == 0)) return;
  *health.mutable_nvml() = reading->sample;
  for (const auto& [attempt, followed] : followed_) {
    if (const auto bytes = gpu_memory_of(followed.watch->root(), reading->processes))
      add_amount(*health.mutable_nvml()->mutable_memory_bytes(), attempt, static_cast<double>(*bytes));
  }
}

}  // namespace sparkd::agent
