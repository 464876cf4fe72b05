#include "daemon/handlers/restore.h"

#include "core/reconcile/restore.h"
#include "daemon/handlers/intents.h"

namespace sparkd::daemon {

v1::Differences find_differences(const core::Cluster& cluster) {
  v1::Differences differences;
  differences.set_held(cluster.held);
  for (const std::string& line : cluster.held ? core::reckon_with_restore(cluster).differences : core::Strings())
    differences.add_lines(line);
  return differences;
}

Result<> confirm_restore(State& state, const v1::Differences& seen) {
  if (!state.cluster().held) return {};
  const core::Reckoning reckoning = core::reckon_with_restore(state.cluster());
  if (!std::ranges::equal(reckoning.differences, seen.lines()))
    return fail("the differences have changed since they were shown", "run `sparkd restore` again");
  for (const core::Change& change : reckoning.changes) TRY(state.commit(change));
  TRY(state.end_hold());
  for (const std::string& name : reckoning.to_start) {
    if (const auto started = begin_again(state, name, core::start_workload); !started)
      state.record(core::EventType::kStartFailed, "",
                   fmt::format("cannot start {}: {}", name, one_line(started.error())), v1::Event::ERROR);
  }
  return {};
}

}  // namespace sparkd::daemon
