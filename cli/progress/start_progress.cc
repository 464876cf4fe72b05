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
    note("         " + text);
  } else {
    warn(text + "; the start goes on");
  }
}

// On a terminal, these lines are redrawn in place: the transfers, the engines' progress bars, and the start's phase.
core::Strings live_lines(const v1::GroupStatus& group, size_t width) {
  core::Strings lines;
  for (const v1::RankStatus& rank : group.ranks()) {
    for (const v1::Transfer& transfer : rank.transfers()) lines.push_back(progress_bar(rank.node(), transfer, width));
    if (rank.phase() == v1::Phase::STARTING && core::contains(rank.activity(), "%"))
      lines.push_back(live_line(rank.node() + "  " + rank.activity(), width));
  }
  if (group.has_start()) lines.push_back(live_line("Now: " + present_phase_text(group), width));
  return lines;
}

}  // namespace

StartProgress::~StartProgress() {
  show_live({});
}

void StartProgress::show(const Client& client, const v1::GroupStatus& group) {
  constexpr size_t kMaxLogLineLength = 160;
  const Clock::time_point now = Clock::now();
  if (group.stage() == v1::Attempt::RELEASED && now - began_ > 2s && !follower_.joinable()) follow_logs(client);
  const size_t width = live_width();
  if (width > 0) show_live(live_lines(group, width));
  if (!group.plain_reason().empty() && !std::exchange(reported_plain_start_, true))
    note((group.replaces().empty() ? "Starting plainly, since " : "The fast start has failed, so it starts plainly: ") +
         group.plain_reason());
  if (width == 0 && group.has_start() && now - began_ > 2s &&
      std::exchange(phase_, group.start().last()) != group.start().last())
    note(fmt::format("{:6.1f}s  now: {}", std::chrono::duration<double>(now - began_).count(),
                     present_phase_text(group)));
  if (group.probe().has_result() && !group.has_fault() && !std::exchange(reported_nccl_probe_, true))
    report_nccl_probe(group.probe());
  for (const v1::RankStatus& rank : group.ranks()) {
    Shown& shown = shown_[rank.rank()];
    for (; shown.warnings < rank.warnings_size(); ++shown.warnings)
      warn(fmt::format("{}: {}", rank.node(), rank.warnings(shown.warnings)));
    if (width > 0 && !rank.transfers().empty()) continue;
    const std::string activity = rank.has_error() ? rank.error().cause() : rank.activity();
    const std::string log_line = rank.phase() == v1::Phase::STARTING ? latest_line(rank.rank()) : shown.log_line;
    // A pull's figures, after the colon, change all the time. Anything else is news.
    const bool same_activity =
        activity.substr(0, activity.rfind(": ")) == shown.activity.substr(0, shown.activity.rfind(": "));
    if (width > 0 && rank.phase() == shown.phase && same_activity && core::contains(activity, "%")) continue;
    std::string detail;
    if (rank.phase() != shown.phase ||
        (!activity.empty() && activity != shown.activity && (!same_activity || now - shown.at > 2s))) {
      detail = activity.empty() ? "" : ": " + activity;
      shown.phase = rank.phase();
      shown.activity = activity;
    } else if (log_line != shown.log_line && now - shown.at > 5s) {
      detail = fmt::format(" | {:.{}}", core::printable(log_line), kMaxLogLineLength);
      shown.log_line = log_line;
    } else {
      continue;
    }
    shown.at = now;
    note(fmt::format("{:6.1f}s  rank {} on {}  {}{}", std::chrono::duration<double>(now - began_).count(), rank.rank(),
                     rank.node(), core::name_of(rank.phase()), detail));
  }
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

std::string StartProgress::latest_line(uint32_t rank) {
  const std::scoped_lock lock(mutex_);
  return latest_lines_[rank];
}

}  // namespace sparkd::cli
