#include "agent/rank/rank_monitor.h"

#include "agent/rank/activity.h"
#include "agent/rank/probe.h"
#include "core/health/log_progress.h"
#include "core/metrics/exposition.h"
#include "core/model/probe_port.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::monotonic_time;
using Time = core::ProgressTracker::Time;

Result<std::string> fetch_metrics(const v1::Probe& probe, const std::stop_token& stop) {
  std::string text;
  platform::HttpRequest request = engine_request(probe, probe.metrics_path());
  request.timeout = 5s;
  request.on_data = [&](std::string_view data) { return (text += data).size() <= core::kMaxExpositionBytes; };
  const platform::HttpReply reply = TRY(platform::http(request, stop));
  if (!reply.ok()) return bad_input(fmt::format("{} answers {}", probe.metrics_path(), reply.status));
  if (text.size() > core::kMaxExpositionBytes)
    return bad_input(fmt::format("its reply has over {} MiB", core::kMaxExpositionBytes / platform::kMiB));
  return text;
}

}  // namespace

RankMonitor::RankMonitor(RunningRank rank, Executor& executor)
    : rank_(std::move(rank)), executor_(executor), log_(rank_.release.log_rules()), tracker_(monotonic_time()) {}

template <typename Use>
auto RankMonitor::with_tracker(Use use) {
  const std::scoped_lock lock(mutex_);
  return use(tracker_, monotonic_time());
}

// The log is read from its start again whenever Docker has been away. Lines that were seen before change nothing.
void RankMonitor::read_log(const std::stop_token& stop) {
  core::LogProgress log_progress;
  const LogSink read = [&](const LogLines& lines) {
    if (std::ranges::count_if(lines, [&](const v1::LogLine& it) { return log_progress.is_progress(it.text()); }) > 0)
      with_tracker([](core::ProgressTracker& tracker, Time now) { tracker.note_log_progress(now); });
    if (!serving_ && std::ranges::any_of(lines, core::is_fatal, &v1::LogLine::text))
      with_tracker([](core::ProgressTracker& tracker, Time /*now*/) { tracker.note_fatal_line(); });
    for (const v1::LogLine& line : lines) {
      const std::scoped_lock lock(mutex_);
      log_.read(line.text(), line.unix_ns() / 1'000'000);
    }
    return true;
  };
  do {
    root_ = executor_.root_process(rank_.instance).value_or(0);
    if (root_ != 0) (void)executor_.logs(rank_.instance, {.follow = true}, read, stop);
  } while (platform::pause(stop, 5s));
}

void RankMonitor::watch_progress_bar(const std::stop_token& stop) {
  const auto note = [this](const std::string& line) {
    const std::scoped_lock lock(mutex_);
    tracker_.note_progress_bar();
    log_.read_bar(line, platform::unix_ms());
  };
  do {
    executor_.watch_progress_bar(rank_.instance, note, stop);
  } while (platform::pause(stop, 5s));
}

void RankMonitor::sample_work(const std::function<GpuActivity()>& gpus, const std::function<void()>& while_loading,
                              const std::stop_token& stop) {
  const std::vector<Path> caches = executor_.cache_folders(rank_.instance);
  core::WorkSample last;
  core::ClientSockets clients;
  Time walk_due{};
  for (Time pause = 100ms; platform::pause(stop, pause); pause = std::min<Time>(pause * 2, 2s)) {
    if (root_ == 0) continue;
    core::WorkSample sample = read_work(root_);
    const GpuActivity reading = gpus();
    sample.gpu = reading.state;
    sample.memory_bytes += gpu_memory_of(root_, reading.processes).value_or(0);
    sample.frozen = sample.frozen || (sample.cpu == last.cpu && executor_.is_paused(rank_.instance));
    sample.loading = !serving_;
    const Progress progress = sample.loading ? rank_.instance.control_dir().progress() : Progress();
    sample.in_hook = progress.post_step && !progress.post_status;
    if (const uint32_t port = core::port_of(rank_.release.probe()); port != 0 && !sample.loading) {
      const Result<core::ClientSockets> now = read_clients(port);
      // If the kernel does not say, assume that there are clients.
      sample.clients = now ? core::client_activity(std::exchange(clients, *now), *now) : core::ClientActivity{true};
    }
    sample.caches = last.caches;
    // Large caches are looked at less often, so that this takes a two-hundredth of a core.
    if (const Time began = monotonic_time(); began >= walk_due) {
      sample.caches = read_caches(caches).fingerprint;
      walk_due = began + std::min<Time>((monotonic_time() - began) * 200, 60s);
    }
    with_tracker([&](core::ProgressTracker& tracker, Time now) { tracker.note_work(sample, now); });
    if (sample.loading) while_loading();
    last = sample;
  }
}

void RankMonitor::scrape(const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop) {
  const v1::Probe& probe = rank_.release.probe();
  std::chrono::seconds pause{};
  do {
    Result<std::string> text = fetch_metrics(probe, stop);
    if (stop.stop_requested()) return;
    v1::EngineSample sample;
    sample.set_attempt(rank_.instance.attempt);
    sample.set_monotonic_ms(monotonic_time().count());
    // An engine that refuses is asked less often, since it may log each time.
    pause = !text && text.error().kind == Error::Kind::kBadInput ? 10s : 2s;
    if (text) {
      sample.set_text(*std::move(text));
    } else {
      sample.set_error(text.error().cause);
    }
    if (const uint64_t series = core::fingerprint_of_series(sample.text(), probe.progress_series()); series != 0)
      with_tracker([&](core::ProgressTracker& tracker, Time now) { tracker.note_series(series, now); });
    send(std::move(sample));
  } while (platform::pause(stop, pause));
}

void RankMonitor::send_requests(const std::stop_token& stop) {
  const v1::Probe& probe = rank_.release.probe();
  const Time interval(std::max(probe.interval_ms(), 100U));
  const Time usual = std::clamp<Time>(interval * 2, 2s, 20s);
  const HealthCheck is_answered = health_check(probe, stop);
  const auto wanted = [&](core::ProgressTracker& tracker, Time now) { return tracker.wants_request(interval, now); };
  Time timeout = usual;
  std::optional<Time> prompted;  // When the unanswered prompt was sent.
  for (bool answered = true; platform::pause(stop, answered ? interval : std::min<Time>(interval, 5s));) {
    while (!with_tracker(wanted) && platform::pause(stop, std::min<Time>(interval, 500ms))) {
    }
    const bool prompts = with_tracker([&](core::ProgressTracker& tracker, Time now) {
      tracker.note_request(now);
      const bool due =
          !probe.keeps_last_prompt() || tracker.wants_prompt(interval, now) || prompted > tracker.progressed();
      prompted = due ? std::optional(now) : std::nullopt;
      return due;
    });
    answered = is_answered(prompts, timeout);
    with_tracker([&](core::ProgressTracker& tracker, Time now) {
      if (answered) prompts ? tracker.note_answer(now) : tracker.note_listing();
      // A request that gives up loses its place in the engine's queue.
      timeout = !answered && tracker.may_be_queued() ? std::min<Time>(timeout * 2, 1h) : usual;
    });
  }
}

void RankMonitor::add_to(v1::RankReport& report) const {
  const std::scoped_lock lock(mutex_);
  *report.mutable_log() = log_.summary();
  *report.mutable_vitals() = tracker_.vitals(monotonic_time());
  report.mutable_vitals()->set_wants_key(report.activity() == kWantsKey);
}

}  // namespace sparkd::agent
