#include "core/control/control_loop.h"

#include "core/reconcile/serving.h"
#include "core/reconcile/timers.h"
#include "core/reconcile/timing.h"

namespace sparkd::core {
namespace {

bool must_be_stored(const Change& change) {
  const auto runs = [](const v1::Group& it) { return is_live(it.attempt()) || it.has_next(); };
  return change.revision || (!change.only_stops && std::ranges::any_of(change.workload.groups(), runs));
}

}  // namespace

Result<> ControlLoop::commit(std::vector<Change> changes) {
  if (changes.empty()) return {};
  for (Change& change : changes) {
    stamp_stages(cluster_, change.workload, effects_.unix_ms());
    settle_settings(change.workload);
  }
  Result<> stored = effects_.save(changes);
  if (!stored && std::ranges::any_of(changes, must_be_stored)) return stored;
  for (const Change& change : changes) {
    const std::string& name = change.workload.name();
    unstored_.erase(name);
    if (!stored) unstored_.insert(name);
    cluster_.workloads[name] = change.workload;
    if (change.workload.groups().empty()) cluster_.workloads.erase(name);
  }
  effects_.publish(changes);
  if (!stored)
    effects_.record(event_of(EventType::kStoreFailed,
                             fmt::format("{}; the change to {} takes effect regardless", one_line(stored.error()),
                                         changes.front().workload.name()),
                             v1::Event::WARNING));
  return {};
}

Result<v1::IntentReply> ControlLoop::apply(Decision decision) {
  const bool changes = !decision.changes.empty();
  TRY(commit(std::move(decision.changes)));
  if (changes && !unstored_.empty())
    decision.reply.add_warnings(
        "the controller cannot write to its database; free some disk space before it is restarted");
  settle();
  return std::move(decision.reply);
}

void ControlLoop::settle() {
  std::vector<Change> retries;
  retries.reserve(unstored_.size());
  for (const std::string& name : unstored_) retries.push_back(begin_change(cluster_, name));
  if (!retries.empty() && effects_.save(retries)) unstored_.clear();
  const bool was_blocked = !std::exchange(blocked_, {}).empty();
  Step next = step(cluster_, effects_, blocked_);
  for (; !next.workload.empty(); next = step(cluster_, effects_, blocked_)) {
    const Result<> done = next.changes ? commit(*std::move(next.changes)) : Failure(next.changes.error());
    if (!done) blocked_.emplace(next.workload, done.error());
  }
  holds_ = std::move(next.holds);
  if (was_blocked || blocked_.empty()) return;
  const auto& [name, error] = *blocked_.begin();
  effects_.record(event_of(EventType::kStoreFailed,
                           fmt::format("{} cannot go on: {}; {}", name, one_line(error), error.remedy),
                           v1::Event::ERROR));
}

void ControlLoop::tick(std::chrono::milliseconds elapsed) {
  advance_timers(cluster_, elapsed);
  for (auto& [id, view] : cluster_.nodes) {
    if (view.online && view.silence > kMaxSilence) effects_.record(set_offline(view, "its agent has fallen silent"));
  }
  settle();
}

}  // namespace sparkd::core
