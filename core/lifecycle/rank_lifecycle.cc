#include "core/lifecycle/rank_lifecycle.h"

#include <algorithm>

#include <google/protobuf/util/message_differencer.h>
#include "core/model/fault.h"
#include "core/model/question.h"

namespace sparkd::core {
namespace {

using Order = v1::RankOrder;
using Report = v1::RankReport;

Report report_for(const Order& order) {
  Report report;
  report.set_group(order.group());
  report.set_attempt(order.attempt());
  report.set_workload(order.spec().workload());
  report.set_rank(order.spec().rank());
  report.set_standby(order.spec().standby());
  return report;
}

void raise_goal(Rank& rank, Order::Goal goal) {
  if (goal <= rank.record.goal()) return;
  rank.record.set_goal(goal);
  rank.unsaved = true;
}

void take_filter(Rank& rank, const Order& order) {
  if (!order.has_filter() || (rank.record.has_filter() &&
                              google::protobuf::util::MessageDifferencer::Equals(rank.record.filter(), order.filter())))
    return;
  *rank.record.mutable_filter() = order.filter();
  rank.unsaved = true;
}

// The controller adds the command to the spec once it knows that no earlier answer will do.
void take_question(Rank& rank, const Order& order) {
  const std::string& command = order.spec().question().help_command();
  if (command.empty() || !rank.record.spec().question().help_command().empty()) return;
  rank.record.mutable_spec()->mutable_question()->set_help_command(command);
  rank.unsaved = true;
}

std::vector<Task> tasks_of_sandbox(const Rank& rank) {
  const Report::Phase phase = rank.phase();
  if (phase == Report::LAUNCHED) return {Task::kWatch, Task::kAwaitPrepared};
  if (phase == Report::PREPARED && rank.release) return {Task::kWatch, Task::kRelease};
  if (phase == Report::PREPARED && rank.expected && rank.record.report().parking().state() != v1::Parking::ENDED)
    return {Task::kWatch, Task::kPark};
  if (phase == Report::RUNNING && rank.release && rank.release->has_probe()) return {Task::kWatch, Task::kProbe};
  return {Task::kWatch};
}

Report::Phase phase_after(Task task, Report::Phase before) {
  switch (task) {
    case Task::kAsk: return before;
    case Task::kLaunch: return Report::LAUNCHED;
    case Task::kAwaitPrepared:
    case Task::kPark: return Report::PREPARED;
    case Task::kRelease: return Report::RUNNING;
    case Task::kProbe: return Report::READY;
    case Task::kRemove: return Report::REMOVED;
    case Task::kWatch:
    case Task::kStop: break;
  }
  return Report::ENDED;
}

}  // namespace

std::vector<Task> Rank::tasks() const {
  if (phase() == Report::ENDED && record.goal() == Order::REMOVE) return {Task::kRemove};
  if (phase() >= Report::ENDED) return {};
  if (record.goal() >= Order::STOP) return {Task::kStop};
  if (phase() == Report::ACCEPTED) return {Task::kLaunch};
  std::vector<Task> tasks = tasks_of_sandbox(*this);
  if (phase() >= Report::PREPARED && !record.spec().question().help_command().empty() &&
      !was_asked(record.report().engine_answer()))
    tasks.push_back(Task::kAsk);
  return tasks;
}

bool note_reboot(v1::RankRecord& record, bool clean) {
  Report& report = *record.mutable_report();
  if (report.phase() >= Report::ENDED) return false;
  report.set_ending(clean ? v1::REBOOT : v1::UNCLEAN_REBOOT);
  *report.mutable_fault() =
      to_fault(clean ? fail("the machine was restarted", "none is needed if that was meant").value()
                     : fail("the machine froze or lost power, and was restarted",
                            "if it froze, raise `memory_floor` or lower gpu_memory_utilization; `journalctl -k -b -1` "
                            "there may say more")
                           .value());
  record.set_goal(std::max(record.goal(), Order::STOP));
  return true;
}

RankLifecycle::RankLifecycle(const std::vector<v1::RankRecord>& stored) {
  for (const v1::RankRecord& record : stored) {
    Rank& rank = ranks_[record.report().group()];
    rank.record = record;
    rank.record.mutable_report()->clear_activity();
    rank.record.mutable_report()->clear_error();
    rank.record.mutable_report()->clear_transfers();
  }
}

Rank* RankLifecycle::find(const std::string& group, const std::string& attempt) {
  const auto found = ranks_.find(group);
  return found != ranks_.end() && found->second.attempt() == attempt ? &found->second : nullptr;
}

void RankLifecycle::order(const v1::DesiredState& desired) {
  if (desired.sequence() <= desired_.sequence()) return;
  desired_ = desired;
  // An answer is long, and the controller has heard it by the time that it says that the start is over.
  for (const Order& order : desired.orders()) {
    const bool is_over = order.serving() || order.goal() >= Order::STOP;
    Report* report = is_over ? report_of(order.group(), order.attempt()) : nullptr;
    if (report != nullptr && lists_flags(report->engine_answer())) report->mutable_engine_answer()->set_flags(0, "");
  }
  follow_orders();
}

void RankLifecycle::follow_orders() {
  for (const Order& order : desired_.orders()) follow(order);
  std::erase_if(ranks_, [&](const auto& entry) {
    return entry.second.phase() == Report::REMOVED && !entry.second.unsaved &&
           std::ranges::count(desired_.orders(), entry.first, &Order::group) == 0;
  });
}

void RankLifecycle::follow(const Order& order) {
  if (Rank* rank = find(order.group(), order.attempt())) {
    raise_goal(*rank, order.goal());
    take_filter(*rank, order);
    take_question(*rank, order);
    if (order.has_release()) (order.goal() == Order::RUN ? rank->release : rank->expected) = order.release();
    if (rank->record.spec().standby() && order.has_spec() && !order.spec().standby()) {
      *rank->record.mutable_spec() = order.spec();
      rank->record.mutable_report()->clear_standby();
      rank->unsaved = true;
    }
    rank->serving = rank->serving || order.serving();
    rank->failed = order.failed();
    rank->stuck = rank->stuck || order.wants_stacks();
    return;
  }
  // A group has one sandbox on a node. Another attempt takes it over, or has it removed, only once it is idle.
  const auto earlier = ranks_.find(order.group());
  if (earlier != ranks_.end() && !earlier->second.tasks().empty()) return;
  if (order.goal() == Order::PREPARE) {
    Rank rank{.unsaved = true};
    rank.record.set_format(kRecordFormat);
    *rank.record.mutable_report() = report_for(order);
    *rank.record.mutable_spec() = order.spec();
    take_filter(rank, order);
    ranks_[order.group()] = std::move(rank);
  } else if (order.goal() == Order::REMOVE && earlier != ranks_.end()) {
    raise_goal(earlier->second, Order::REMOVE);
  }
}

void RankLifecycle::finish(const std::string& group, const std::string& attempt, Task task,
                           const Result<v1::RankReport>& outcome) {
  Rank* rank = find(group, attempt);
  if (rank == nullptr || std::ranges::count(rank->tasks(), task) == 0) return;
  Report& report = *rank->record.mutable_report();
  if (task != Task::kAsk) {
    report.clear_activity();
    report.clear_error();
    report.clear_transfers();
  }
  rank->unsaved = true;
  if (outcome) {
    report.set_phase(phase_after(task, report.phase()));
    report.MergeFrom(*outcome);
    if (task == Task::kWatch) raise_goal(*rank, Order::STOP);
  } else {
    *report.mutable_fault() = to_fault(outcome.error());
    // After any other failure the sandbox is still up, and ENDED promises that it is not.
    if (task == Task::kLaunch || task == Task::kWatch) report.set_phase(Report::ENDED);
    if (task == Task::kProbe) rank->stuck = true;  // Only a deadline fails it.
    raise_goal(*rank, Order::STOP);
  }
  if (rank->phase() >= Report::ENDED) rank->release = rank->expected = std::nullopt;
  follow_orders();
}

Report* RankLifecycle::report_of(const std::string& group, const std::string& attempt) {
  Rank* rank = find(group, attempt);
  return rank != nullptr ? rank->record.mutable_report() : nullptr;
}

// An order for an attempt that this node does not hold still needs an answer, or the controller would wait for ever.
std::optional<Report> RankLifecycle::answer_for_absent(const Order& order) const {
  const auto other = ranks_.find(order.group());
  const bool held = other != ranks_.end();
  if (held && other->second.attempt() == order.attempt()) return std::nullopt;
  const bool leaving = held && other->second.record.goal() >= Order::STOP && !other->second.tasks().empty();
  Report report = report_for(order);
  report.set_phase(order.goal() == Order::REMOVE && !leaving ? Report::REMOVED : Report::ENDED);
  if (order.goal() == Order::PREPARE) {
    if (leaving) return std::nullopt;
    *report.mutable_fault() = to_fault(fail("ranks of this deployment are running that the controller did not start",
                                            "stop the deployment, then start it again")
                                           .value());
  } else if (order.goal() == Order::RUN) {
    *report.mutable_fault() =
        to_fault(fail("the node has no record of this start; its state folder was lost or replaced",
                      "stop the deployment, then start it again")
                     .value());
  }
  return report;
}

std::vector<Report> RankLifecycle::reports() const {
  std::vector<Report> reports;
  reports.reserve(ranks_.size());
  for (const auto& [group, rank] : ranks_) reports.push_back(rank.record.report());
  for (const Order& order : desired_.orders()) {
    if (auto answer = answer_for_absent(order)) reports.push_back(*std::move(answer));
  }
  return reports;
}

}  // namespace sparkd::core
