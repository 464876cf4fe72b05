#include "cli/progress/replicas.h"

#include "cli/output/terminal.h"
#include "cli/progress/waiting.h"
#include "core/model/fault.h"
#include "core/reconcile/serving.h"

namespace sparkd::cli {
namespace {

// Waits until the rollout `id` satisfies `reached`, has ended, or has been replaced by another, and returns the latest.
// Fails if the rollout waits for a replica that cannot be reached.
Result<v1::Rollout> await_rollout(const Client& client, const std::string& name, const std::string& id,
                                  const std::function<bool(const v1::Rollout&)>& reached) {
  v1::Rollout rollout;
  Result<> reachable;
  TRY(watch_until(client, [&](const Client& /*current*/, const v1::ClusterStatus& status) {
    rollout = find_workload(status, name).rollout();
    if (rollout.id() != id || rollout.state() != v1::Rollout::RUNNING || reached(rollout)) return true;
    for (const v1::Rollout::Replica& it : rollout.replicas()) {
      if (const v1::WorkloadStatus replica = find_workload(status, it.name());
          replica.reason_code() == v1::WorkloadStatus::RANK_UNREACHABLE)
        reachable =
            fail(replica.reason(), "mend that, or drain the node; the rollout then goes on by itself", it.name());
    }
    return !reachable;
  }));
  return reachable.map([&] { return rollout; });
}

// Most of what holds for one replica holds for all, and is said once.
v1::IntentReply without_repeats(v1::IntentReply reply, std::set<std::string>& told) {
  for (auto* lines : {reply.mutable_changes(), reply.mutable_warnings(), reply.mutable_notes()}) {
    for (const std::string& line : std::exchange(*lines, {})) {
      if (told.insert(line).second) *lines->Add() = line;
    }
  }
  return reply;
}

Result<std::vector<Started>> follow_rollout(const Client& client, const std::string& name, const std::string& id,
                                            bool detached) {
  std::vector<Started> all;
  std::set<std::string> told;
  for (int turn = 0;; ++turn) {
    const v1::Rollout rollout = TRY(await_rollout(client, name, id, [&](const v1::Rollout& it) {
      return detached || (turn < it.replicas_size() && it.replicas(turn).has_reply());
    }));
    if (rollout.id() != id)
      return fail(rollout.follows() == id ? "a replica has failed" : "another command has replaced this one",
                  "`sparkd events` shows what happened");
    if (rollout.state() == v1::Rollout::FAILED) return Failure(core::to_error(rollout.fault()));
    if (turn == rollout.replicas_size()) break;
    const v1::Rollout::Replica& replica = rollout.replicas(turn);
    Result<v1::WorkloadStatus> started =
        see_start_through(client, replica.name(), without_repeats(replica.reply(), told), detached);
    if (!started && replica.optional()) continue;  // The rollout goes on, and ends with this error.
    all.emplace_back().workload = TRY(std::move(started));
    all.back().workload.set_name(replica.name());
    all.back().intent = replica.reply();
    all.back().waits = !replica.has_reply();
  }
  std::ranges::sort(all, {},
                    [](const Started& it) { return std::pair(it.workload.name().size(), it.workload.name()); });
  return all;
}

}  // namespace

core::Strings with_replicas(const v1::ClusterStatus& status, const std::string& name) {
  core::Strings names{name};
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!name.empty() && it.serving().replica_of() == name && it.phase() != v1::Phase::REMOVING)
      names.push_back(it.name());
  }
  return names;
}

Result<std::vector<Started>> follow(const Client& client, const std::string& name, const v1::IntentReply& reply,
                                    bool detached, bool rolls_back) {
  if (reply.rollout().empty()) {
    v1::WorkloadStatus workload = TRY(see_start_through(client, name, reply, detached, rolls_back));
    return std::vector{Started{std::move(workload), reply}};
  }
  Result<std::vector<Started>> all = follow_rollout(client, name, reply.rollout(), detached);
  if (all || !rolls_back || detached) return all;
  const v1::Rollout next =
      TRY(await_rollout(client, name, reply.rollout(), [](const v1::Rollout& it) { return !it.rolls_back(); }));
  if (next.follows() != reply.rollout()) return all;
  all.error().remedy = "";
  print_error(all.error());
  note(fmt::format("Rolling back to revision {}.", next.revision()));
  TRY(follow_rollout(client, name, next.id(), false));
  return fail(fmt::format("the update has failed, and revision {} serves again on every replica", next.revision()),
              "`sparkd logs REPLICA --rejected` has the log of the replica that failed");
}

Result<std::vector<Started>> deploy(const Client& client, const LoadedBundle& loaded, bool detached) {
  const std::string& name = loaded.request.name();
  core::Strings surplus = with_replicas(TRY(client.status()), name);
  for (uint32_t number = 1; number <= loaded.resolved.replicas; ++number)
    std::erase(surplus, core::replica_name(name, number));
  const v1::IntentReply reply = TRY(client.call(&Api::Run, loaded.request));
  for (const std::string& warning : loaded.warnings) warn(warning);
  std::vector<Started> all = TRY(follow(client, name, reply, detached, loaded.request.rollback_on_failure()));
  all.front().intent.mutable_warnings()->Add(loaded.warnings.begin(), loaded.warnings.end());
  for (const std::string& replica : surplus)
    note("Removing " + replica + (detached ? " once the others are ready" : ""));
  if (detached || surplus.empty()) return all;
  for (const std::string& warning : TRY(await_end(client, surplus))) warn(warning);
  return all;
}

void print_outcomes(const std::vector<Started>& all, bool json) {
  for (const Started& it : all) {
    if (it.waits && !json) {
      print(it.workload.name() + " waits for its turn; follow it with `sparkd status`");
    } else if (!json || &it == all.data()) {
      print_outcome(it.workload, it.intent, json);
    }
  }
  const Started& first = all.front();
  const bool is_news = !first.intent.notes().empty() || (first.intent.changes().empty() && !first.intent.unchanged());
  if (!json && is_news && first.workload.phase() == v1::Phase::READY) note(way_in(first.workload));
}

}  // namespace sparkd::cli
