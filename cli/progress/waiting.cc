#include "cli/progress/waiting.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <set>

#include "cli/output/change_text.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/progress/start_progress.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/reconcile/status.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A signal's handler may read this message at any time, so it never moves.
std::array<char, 512> farewell{};

extern "C" void detach(int /*signal*/) {
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, farewell.data(), std::strlen(farewell.data()));
  ::_exit(platform::kSignalled + SIGINT);
}

// A group stays ready while a rank cannot be seen, but nobody should be told that it serves.
Result<> check_ranks(const v1::GroupStatus& group) {
  for (const v1::RankStatus& rank : group.ranks()) {
    if (!rank.has_error() && !rank.has_step_error()) continue;
    Error error = core::to_error(rank.has_error() ? rank.error() : rank.step_error());
    error.place = fmt::format("rank {} on {}", rank.rank(), rank.node());
    error.remedy += rank.has_error() ? ". The deployment is left as it is"
                                     : fmt::format(". The engine still serves at {}", group.endpoint());
    return Failure(error);
  }
  return {};
}

// Returns how the attempt has turned out, or nothing while it is under way. A failed attempt is waited out, so that
// nothing is left running.
std::optional<Result<>> outcome_of(const v1::WorkloadStatus& workload, const v1::GroupStatus* group,
                                   const std::string& attempt) {
  constexpr const char* kRemedy = "`sparkd events` shows what happened";
  if (group == nullptr) return fail("another command has replaced or stopped this start", kRemedy);
  // Waiting would not help.
  if (workload.reason_code() == v1::WorkloadStatus::WANTS_KEY && workload.groups(0).attempt() == attempt)
    return Failure(core::to_error(workload.fault()));
  if (group->attempt() != attempt || group->stage() < v1::Attempt::READY) return std::nullopt;
  if (group->stage() == v1::Attempt::READY)
    return group->stands_in() ? std::nullopt : std::optional(check_ranks(*group));
  if (group->recovering() || std::ranges::any_of(group->ranks(), core::is_awaited)) return std::nullopt;
  if (!group->has_fault()) return fail("another command has stopped this start", kRemedy);
  Error error = core::to_error(group->fault());
  if (group->rolls_back()) error.remedy = "the revision that served last returns once the nodes are back";
  if (group->role() == v1::Group::REJECTED && !workload.endpoint().empty()) {
    error.remedy +=
        fmt::format(". The earlier revision still serves at {}; `sparkd logs {} --rejected` has this one's log",
                    workload.endpoint(), workload.name());
  }
  return Failure(error);
}

// Such a reason belongs to any update, and is no news.
bool is_routine(const v1::WorkloadStatus& workload) {
  return core::has(std::array{v1::WorkloadStatus::REPLACING, v1::WorkloadStatus::ROLLING_OUT}, workload.reason_code());
}

// Leaves the last status that it saw in `workload`.
Result<> await_ready(const Client& client, const std::string& name, const v1::IntentReply& intent,
                     v1::WorkloadStatus& workload) {
  StartProgress progress(name);
  std::optional<Result<>> outcome;
  std::string told;
  std::string attempt = intent.attempt();
  TRY(watch_until(client, [&](const Client& current, const v1::ClusterStatus& status) {
    const bool first = workload.name().empty();
    workload = find_workload(status, name);
    if (first && !intent.unchanged() && workload.has_last_start_seconds() && live_width() == 0)
      note("Its last start took " + duration_text(workload.last_start_seconds()) + ".");
    const auto found = std::ranges::find_if(workload.groups(), [&](const v1::GroupStatus& it) {
      return it.attempt() == attempt || it.next_attempt() == attempt || it.follows() == attempt ||
             it.relieves() == attempt || it.replaces() == attempt;
    });
    const v1::GroupStatus* group = found != workload.groups().end() ? &*found : nullptr;
    if (group != nullptr && group->follows() == attempt) {
      attempt = group->attempt();
      note("It has failed, and is tried again.");
    }
    if (group != nullptr && (group->relieves() == attempt || group->replaces() == attempt)) attempt = group->attempt();
    outcome = outcome_of(workload, group, attempt);
    if (group != nullptr && !(outcome && intent.unchanged()))
      progress.show(current, *group, is_routine(workload) ? workload.reason() : "");
    const bool failed = group != nullptr && group->has_fault() && !group->recovering();
    if (!outcome && !failed && workload.reason_code() != v1::WorkloadStatus::NO_REASON && !is_routine(workload) &&
        std::exchange(told, workload.reason()) != workload.reason())
      note(name + ": " + told);
    return outcome.has_value();
  }));
  return outcome.value_or(Result<>());
}

// The controller begins a rollback in the same step in which it notes the failure, so `workload` shows it.
Failure see_rollback_through(const Client& client, const v1::WorkloadStatus& workload, const v1::IntentReply& failed,
                             Error failure) {
  const auto rejected = std::ranges::find_if(workload.groups(), [&](const v1::GroupStatus& it) {
    return it.attempt() == failed.attempt() || it.follows() == failed.attempt() || it.replaces() == failed.attempt();
  });
  if (rejected == workload.groups().end() || rejected->role() != v1::Group::REJECTED) return Failure(failure);
  const uint32_t revision = workload.groups(0).revision();
  failure.remedy = "";
  print_error(failure);
  note(fmt::format("Rolling back to revision {}.", revision));
  v1::IntentReply back;
  back.set_attempt(workload.groups(0).attempt());
  v1::WorkloadStatus serving;
  TRY(await_ready(client, workload.name(), back, serving));
  return fail(fmt::format("revision {} has failed, and revision {} serves again at {}", rejected->revision(), revision,
                          serving.endpoint()),
              fmt::format("`sparkd logs {} --rejected` has the failed one's log", workload.name()));
}

}  // namespace

Result<> outlast_controller(Client client, const std::function<Result<>(const Client&)>& call) {
  while (true) {
    Result<> done = call(client);
    if (done || done.error().kind != Error::Kind::kUnavailable ||
        !done.error().place.starts_with(client.socket().native()))
      return done;
    note("Lost the controller; waiting up to a minute for it to come back.");
    Result<Client> again = Failure(done.error());
    for (const auto deadline = Clock::now() + 60s; !again && Clock::now() < deadline && platform::pause({}, 200ms);)
      again = client.reconnect();
    client = TRY(std::move(again));
  }
}

Result<> watch_until(const Client& client, const std::function<bool(const Client&, const v1::ClusterStatus&)>& done,
                     const std::string& advice) {
  *fmt::format_to_n(farewell.data(), farewell.size() - 1, "\nDetached; the cluster carries on. {}\n", advice).out = 0;
  (void)std::signal(SIGINT, detach);
  return outlast_controller(client, [&](const Client& current) {
    return current.watch([&](const v1::ClusterStatus& status) { return !done(current, status); });
  });
}

v1::WorkloadStatus find_workload(const v1::ClusterStatus& status, const std::string& name) {
  for (const auto* all : {&status.workloads(), &status.jobs()}) {
    if (const auto found = std::ranges::find(*all, name, &v1::WorkloadStatus::name); found != all->end()) return *found;
  }
  return {};
}

Result<v1::WorkloadStatus> see_start_through(const Client& client, const std::string& name,
                                             const v1::IntentReply& intent, bool detached, bool rolls_back) {
  for (const std::string& warning : intent.warnings()) warn(warning);
  if (!intent.changes().empty())
    note(fmt::format("Replacing {}:\n{}", name, changes_text({intent.changes().begin(), intent.changes().end()})));
  for (const std::string& line : intent.notes()) note(line);
  if (detached || intent.attempt().empty()) return status_of(client, name);
  v1::WorkloadStatus workload;
  const Result<> ready = await_ready(client, name, intent, workload);
  if (ready) return workload;
  // Where something still serves, there is no rollback to wait for.
  return rolls_back && workload.endpoint().empty() ? see_rollback_through(client, workload, intent, ready.error())
                                                   : Failure(ready.error());
}

std::string way_in(const v1::WorkloadStatus& workload) {
  if (workload.expose() != "lan")
    return "Only the cluster's machines reach that. Others use `sparkd gateway` with a key, or run it with `--expose "
           "lan`.";
  return core::contains(workload.endpoint(), "//127.")
             ? fmt::format("Other machines connect to that port on {}.", workload.groups(0).ranks(0).node())
             : "Other machines connect to the same address.";
}

void print_outcome(const v1::WorkloadStatus& workload, const v1::IntentReply& intent, bool json) {
  if (json) {
    print_json(workload, intent);
  } else if (workload.phase() == v1::Phase::READY) {
    core::Strings endpoints{workload.endpoint()};
    for (const std::string& other : workload.groups(0).other_endpoints()) endpoints.push_back(other);
    print(fmt::format("{} is {}ready at {}", workload.name(), intent.unchanged() ? "unchanged, and " : "",
                      core::join(endpoints, " and ")));
    if (workload.reason_code() == v1::WorkloadStatus::TOOL_CALL_FAILED) warn(workload.reason());
  } else if (workload.phase() == v1::Phase::STOPPED ||
             (workload.phase() == v1::Phase::STOPPING && intent.attempt().empty())) {
    print(workload.name() +
          (workload.serving().on_demand() ? " is stopped, until a request starts it" : " is stopped"));
  } else {
    print(fmt::format("{0} is {1}; follow it with `sparkd status` or `sparkd logs -f {0}`", workload.name(),
                      core::name_of(workload.phase())));
  }
}

Result<v1::WorkloadStatus> status_of(const Client& client, const std::string& name) {
  return find_workload(TRY(client.status()), name);
}

Result<core::Strings> await_end(const Client& client, const core::Strings& names) {
  core::Strings warnings;
  std::set<std::string> told;
  TRY(watch_until(client, [&](const Client& /*current*/, const v1::ClusterStatus& status) {
    warnings.clear();
    bool waiting = false;
    for (const std::string& name : names) {
      const v1::WorkloadStatus workload = find_workload(status, name);
      for (const v1::GroupStatus& group : workload.groups()) {
        if (group.draining_requests() > 0 && told.insert(name).second)
          note(fmt::format("{0} is finishing {1}; `sparkd stop {0} --now` does not wait", name,
                           core::count_of(group.draining_requests(), "request")));
        for (const v1::RankStatus& rank : group.ranks()) {
          waiting = waiting || core::is_awaited(rank);
          if (!rank.has_error()) continue;
          warnings.push_back(
              fmt::format("rank {} of {} on {} has not confirmed: {}. It is dealt with once that is mended",
                          rank.rank(), name, rank.node(), rank.error().cause()));
        }
      }
    }
    return !waiting;
  }));
  return warnings;
}

}  // namespace sparkd::cli
