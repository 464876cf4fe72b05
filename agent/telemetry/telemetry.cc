#include "agent/telemetry/telemetry.h"

#include "agent/telemetry/amounts.h"
#include "agent/telemetry/host.h"
#include "agent/telemetry/links.h"
#include "agent/telemetry/scraper.h"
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

Telemetry::Telemetry(const Path& sysroot, Edges edges)
    : edges_(std::move(edges)),
      host_(kPeriod, kDeadline, host_reader(sysroot)),
      links_(kPeriod, kDeadline, link_reader(sysroot)),
      gpus_(kPeriod, kDeadline, [gpus = std::make_shared<GpuReader>()] { return gpus->read(); }) {}

void Telemetry::watch_filesystem(const Path& folder) {
  filesystems_.try_emplace(folder, 10s, kDeadline, [folder] { return read_filesystem(folder); });
}

void Telemetry::follow(const std::vector<RunningRank>& ranks) {
  std::erase_if(followed_, [&](auto& entry) {
    if (std::ranges::any_of(ranks, [&](const RunningRank& it) { return it.site.attempt == entry.first; })) return false;
    entry.second.finder.request_stop();
    if (entry.second.scraper) entry.second.scraper->request_stop();
    return true;
  });
  for (const RunningRank& rank : ranks) {
    const auto [entry, added] = followed_.try_emplace(rank.site.attempt);
    Followed& followed = entry->second;
    if (added) {
      followed.finder = workers_.start([this, site = rank.site, root = followed.root](const std::stop_token& stop) {
        while ((*root = edges_.executor(site.spec).root_process(site).value_or(0)) == 0 &&
               platform::pause(stop, kPeriod)) {
        }
      });
    }
    if (followed.scraper || rank.passed.metrics_path().empty()) continue;
    followed.scraper =
        workers_.start([this, attempt = rank.site.attempt, probe = rank.passed](const std::stop_token& stop) {
          scrape_engine(attempt, probe, edges_.send, stop);
        });
  }
}

void Telemetry::add_samples(const v1::Inventory& inventory, v1::Health& health) const {
  if (const auto host = host_.latest()) health.MergeFrom(*host);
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
    if (const auto bytes = gpu_memory_of(*followed.root, reading->processes))
      add_amount(*health.mutable_nvml()->mutable_memory_bytes(), attempt, static_cast<double>(*bytes));
  }
}

}  // namespace sparkd::agent
