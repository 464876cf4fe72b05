#include "agent/rank/monitor_set.h"

namespace sparkd::agent {

void MonitorSet::sync(const std::vector<RunningRank>& ranks) {
  loop_.assert_current();
  std::erase_if(entries_, [&](auto& known) {
    if (std::ranges::any_of(ranks, [&](const RunningRank& it) { return it.instance.attempt == known.first; }))
      return false;
    for (const std::stop_source& thread : known.second.threads) thread.request_stop();
    return true;
  });
  for (const RunningRank& rank : ranks) {
    if (rank.release.command().empty()) continue;
    Entry& entry = entries_[rank.instance.attempt];
    const auto start = [&](const auto& work) {
      entry.threads.push_back(
          workers_.start([work, monitor = entry.monitor](const std::stop_token& stop) { work(*monitor, stop); }));
    };
    if (!entry.monitor) {
      entry.monitor = std::make_shared<RankMonitor>(rank, runtime_.executor(rank.instance.spec));
      start(std::mem_fn(&RankMonitor::read_log));
      if (!rank.serving) {
        start(std::mem_fn(&RankMonitor::watch_progress_bar));
        entry.while_starting = entry.threads.back();
      }
      start([this, spec = rank.instance.spec](RankMonitor& monitor, const std::stop_token& stop) {
        monitor.sample_work(callbacks_.gpus, [&] { callbacks_.while_loading(spec); }, stop);
      });
    }
    entry.monitor->set_serving(rank.serving);
    if (rank.serving) entry.while_starting.request_stop();
    if (!rank.ready || std::exchange(entry.ready, true)) continue;
    start(std::mem_fn(&RankMonitor::send_requests));
    if (!rank.release.probe().metrics_path().empty())
      start([this](RankMonitor& monitor, const std::stop_token& stop) { monitor.scrape(callbacks_.send, stop); });
  }
}

void MonitorSet::add_to(v1::RankReport& report) const {
  loop_.assert_current();
  if (const auto entry = entries_.find(report.attempt()); entry != entries_.end())
    entry->second.monitor->add_to(report);
}

RankRoots MonitorSet::roots() const {
  loop_.assert_current();
  RankRoots all;
  for (const auto& [attempt, entry] : entries_) all[attempt] = entry.monitor->root();
  return all;
}

}  // namespace sparkd::agent
