#include "agent/telemetry/telemetry.h"

#include "agent/telemetry/amounts.h"
#include "agent/telemetry/host.h"
#include "agent/telemetry/links.h"
#include "agent/telemetry/scraper.h"
#include "agent/telemetry/xids.h"
#include "core/lifecycle/log_reader.h"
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
      temperatures_(kPeriod, kDeadline, [sysroot] { return read_temperatures(sysroot); }),
      links_(kPeriod, kDeadline, link_reader(sysroot)),
      gpus_(kPeriod, kDeadline, [gpus = std::make_shared<GpuReader>()] { return gpus->read(); }) {}

void Telemetry::watch_filesystem(const Path& folder) {
  filesystems_.try_emplace(folder, 10s, kDeadline, [folder] { return read_filesystem(folder); });
}

void Telemetry::follow(const std::vector<RunningRank>& ranks) {
  std::erase_if(followed_, [&](auto& entry) {
    if (std::ranges::any_of(ranks, [&](const RunningRank& it) { return it.site.attempt == entry.first; })) return false;
    if (entry.second.reader) entry.second.reader->request_stop();
    if (entry.second.scraper) entry.second.scraper->request_stop();
    return true;
  });
  for (const RunningRank& rank : ranks) {
    if (rank.release.command().empty()) continue;
    Followed& followed = followed_[rank.site.attempt];
    if (!followed.reader)
      followed.reader = workers_.start(
          [this, rank, known = followed.known](const std::stop_token& stop) { read_rank(rank, *known, stop); });
    if (followed.scraper || !rank.ready || rank.release.probe().metrics_path().empty()) continue;
    followed.scraper =
        workers_.start([this, attempt = rank.site.attempt, probe = rank.release.probe()](const std::stop_token& stop) {
          scrape_engine(attempt, probe, edges_.send, stop);
        });
  }
}

// From the log's start again whenever Docker has been away, which changes no finding.
void Telemetry::read_rank(const RunningRank& rank, Known& known, const std::stop_token& stop) const {
  Executor& executor = edges_.executor(rank.site.spec);
  core::LogReader reader(rank.release.log_rules());
  const LogSink read = [&](const LogLines& lines) {
    if (std::ranges::count_if(lines, [&](const v1::LogLine& it) { return reader.read(it.text()); }) == 0) return true;
    const std::scoped_lock lock(known.mutex);
    known.log = reader.summary();
    return true;
  };
  do {
    known.root = executor.root_process(rank.site).value_or(0);
    if (known.root != 0) (void)executor.logs(rank.site, {.follow = true}, read, stop);
  } while (platform::pause(stop, kDeadline));
}

void Telemetry::add_log_summary(v1::RankReport& report) const {
  const auto followed = followed_.find(report.attempt());
  if (followed == followed_.end()) return;
  const std::scoped_lock lock(followed->second.known->mutex);
  *report.mutable_log() = followed->second.known->log;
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
    if (const auto bytes = gpu_memory_of(followed.known->root, reading->processes))
      add_amount(*health.mutable_nvml()->mutable_memory_bytes(), attempt, static_cast<double>(*bytes));
  }
}

}  // namespace sparkd::agent
