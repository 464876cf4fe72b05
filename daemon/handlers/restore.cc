#include "core/reconcile/restore.h"
#include "core/control/deploy.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {

v1::Differences find_differences(const core::Cluster& cluster) {
  v1::Differences differences;
  differences.set_held(cluster.held);
  for (const std::string& line : cluster.held ? core::plan_restore(cluster).differences : core::Strings())
    differences.add_lines(line);
  return differences;
}

Result<> confirm_restore(State& state, const v1::Differences& seen) {
  if (!state.cluster().held) return {};
  const core::RestorePlan plan = core::plan_restore(state.cluster());
  if (!std::ranges::equal(plan.differences, seen.lines()))
    return fail("the differences have changed since they were shown", "run `sparkd restore` again");
  TRY(state.loop().commit(plan.changes));
  TRY(state.end_hold());
  for (const std::string& name : plan.to_start) {
    if (const auto started = state.apply(core::start_replica(state.cluster(), state, name)); !started)
      state.record(core::EventType::kStartFailed, "",
                   fmt::format("cannot start {}: {}", name, one_line(started.error())), v1::Event::ERROR);
  }
  return {};
}

}  // namespace sparkd::daemon
