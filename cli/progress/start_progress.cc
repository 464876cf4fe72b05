#include "cli/progress/start_progress.h"

#include "cli/output/start_text.h"
#include "cli/output/terminal.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/phase.h"

namespace sparkd::cli {

using namespace std::chrono_literals;

namespace {

// A failed NCCL probe is not reported here, since it becomes the start's error.
void report_nccl_probe(const v1::ProbeRecord& probe) {
  const std::string text = "the NCCL probe " + core::describe(probe);
  if (probe.slow()) {
    warn(text + "; " + core::remedy_for(probe));
  } else if (probe.result().verdict() == v1::NcclResult::PASSED) {
    note(text);
  } else {
    warn(text + "; the start goes on");
  }
}

bool has_figures(const v1::RankStatus& rank) {
  return !rank.transfers().empty() || core::contains(rank.activity(), "%");
}

}  // namespace

StartProgress::~StartProgress() {
  show_live({});
}

void StartProgress::show(const Client& client, const v1::GroupStatus& group, const std::string& meanwhile) {
  if (group.stage() == v1::Attempt::RELEASED && Clock::now() - began_ > 2s && !follower_.joinable())
    follow_logs(client);
  if (const size_t width = live_width(); width > 0) {
    show_live(display(group, meanwhile, width));
  } else {
    log_stage(group);
    log_progress(group);
  }
  if (warnings_ == Warnings::kShown) report_news(group);
}

void StartProgress::report_news(const v1::GroupStatus& group) {
  if (!group.plain_reason().empty() && !std::exchange(reported_plain_start_, true))
    note((group.replaces().empty() ? "Starting plainly, since " : "The fast start has failed, so it starts plainly: ") +
         group.plain_reason());
  if (group.probe().has_result() && !group.has_fault() && !std::exchange(reported_nccl_probe_, true))
    report_nccl_probe(group.probe());
  for (const v1::RankStatus& rank : group.ranks()) {
    for (int& shown = warnings_shown_[rank.rank()]; shown < rank.warnings_size(); ++shown)
      warn(fmt::format("{}: {}", rank.node(), rank.warnings(shown)));
  }
}

core::Strings StartProgress::display(const v1::GroupStatus& group, const std::string& meanwhile, size_t width) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - began_).count();
  const char* doing = group.stage() == v1::Attempt::PREPARING ? "Preparing"
                      : group.stage() <= v1::Attempt::READY   ? "Starting"
                                                              : "Stopping";
  core::Strings lines{fmt::format("{} {} [{}:{:02}]{}", doing, workload_, seconds / 60, seconds % 60,
                                  group.has_start() ? "  " + present_phase_text(group) : "")};
  for (const v1::RankStatus& rank : group.ranks()) {
    const std::string activity = activity_of(rank);
    lines.push_back(
        !rank.transfers().empty() && width > 2
            ? "  " + progress_bar(rank.node(), *rank.transfers().rbegin(), width - 2)
            : fmt::format("  {}  {}", rank.node(), activity.empty() ? core::name_of(rank.phase()) : activity));
  }
  if (!meanwhile.empty()) lines.push_back("  (" + meanwhile + ")");
  for (std::string& line : lines) line = live_line(line, width);
  return lines;
}

void StartProgress::log_stage(const v1::GroupStatus& group) {
  const bool prepares = group.stage() == v1::Attempt::PREPARING;
  const auto is_prepared = [](const v1::RankStatus& it) { return it.phase() == v1::Phase::PREPARED; };
  if (group.stage() > v1::Attempt::READY || (prepares && std::ranges::all_of(group.ranks(), is_prepared))) return;
  const std::string stage = (prepares ? "preparing " : "starting ") + workload_;
  if (std::exchange(stage_, stage + group.attempt()) == stage + group.attempt()) return;
  core::Strings places;
  for (const v1::RankStatus& rank : group.ranks())
    places.push_back(prepares ? rank.node() : fmt::format("rank {} on {}", rank.rank(), rank.node()));
  log(stage + (prepares ? " on " : ": ") + core::join(places, ", "));
}

// A phase that lasts gets one rank's figures, and then a sign of life each minute.
void StartProgress::log_progress(const v1::GroupStatus& group) {
  const Clock::time_point now = Clock::now();
  if (group.stage() >= v1::Attempt::READY || group.ranks().empty() || now - began_ < 2s) return;
  if (group.has_start() && std::exchange(phase_, group.start().last()) != group.start().last()) {
    log("now: " + present_phase_text(group));
    detail_.clear();
  }
  const v1::RankStatus& rank = *std::ranges::max_element(group.ranks(), {}, [&](const v1::RankStatus& it) {
    return std::pair(has_figures(it), !activity_of(it).empty());
  });
  const std::string activity = activity_of(rank);
  if (activity.empty() || activity == detail_ ||
      now - logged_at_ < (has_figures(rank) && detail_.empty() ? 500ms : 1min))
    return;
  constexpr size_t kMaxLength = 160;
  log(fmt::format("  {}: {:.{}}", rank.node(), core::printable(detail_ = activity), kMaxLength));
}

void StartProgress::log(const std::string& text) {
  logged_at_ = Clock::now();
  note(fmt::format("{:6.1f}s  {}", std::chrono::duration<double>(logged_at_ - began_).count(), text));
}

// The engine's last line stands in where all that is known is that it loads.
std::string StartProgress::activity_of(const v1::RankStatus& rank) {
  if (rank.has_error()) return rank.error().cause();
  const std::scoped_lock lock(mutex_);
  const std::string& line = latest_lines_[rank.rank()];
  const bool only_loads =
      rank.phase() == v1::Phase::STARTING && (rank.activity().empty() || rank.activity() == "loading");
  return only_loads && !line.empty() ? line : rank.activity();
}

void StartProgress::follow_logs(const Client& client) {
  v1::LogsRequest request;
  request.set_name(workload_);
  request.set_follow(true);
  request.set_tail(1);
  follower_ = std::jthread([this, client, request](const std::stop_token& stop) {
    (void)client.stream(
        &Api::Logs, request,
        [&](const v1::LogsReply& reply) {
          const std::scoped_lock lock(mutex_);
          for (const v1::LogLine& line : reply.lines()) {
            if (!core::trim(line.text()).empty()) latest_lines_[line.rank()] = line.text();
          }
          return true;
        },
        stop);
  });
}

}  // namespace sparkd::cli
