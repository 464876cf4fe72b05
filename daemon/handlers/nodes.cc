#include "core/control/rollout.h"
#include "core/health/stuck_clock.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

template <typename Test>
core::Strings workloads_with(const core::Cluster& cluster, Test test) {
  core::Strings names;
  for (const auto& [name, workload] : cluster.workloads) {
    if (std::ranges::any_of(workload.groups(), test)) names.push_back(name);
  }
  return names;
}

core::Strings active_on(const core::Cluster& cluster, const std::string& id) {
  return workloads_with(cluster, [&](const v1::Group& it) { return core::is_active(it) && core::has(it.nodes(), id); });
}

// Plans the workload's move off the node. The intent has no change if the workload is moving away already.
Result<core::Intent> move_off(State& state, const core::Cluster& cluster, const std::string& name,
                              const std::string& id) {
  const v1::Group& target = *TRY(core::find_target(cluster, name));
  if (cluster.workloads.at(name).kind() == v1::Workload::TRIAL) return fail("a shell or a trial is open");
  if (!core::has(target.nodes(), id)) return core::Intent{std::nullopt, target.attempt().id()};
  return core::move_workload(cluster, name, *TRY(state.launch(name, target.revision())), TRY(state.attempt_inputs()));
}

Result<> set_drained(State& state, const std::string& id, bool drained) {
  const v1::Node& node = state.cluster().node(id).node;
  if (node.drained() == drained) return {};
  TRY(state.change_node(id, [&](v1::Node& it) { it.set_drained(drained); }));
  state.record(drained ? core::EventType::kNodeDrained : core::EventType::kNodeUndrained, node.name(),
               drained ? "the node takes no more ranks" : "the node takes ranks again", v1::Event::INFO);
  return {};
}

}  // namespace

Result<v1::NodeReply> drain_node(State& state, const v1::NodeRequest& request) {
  const std::string id = TRY(core::find_node(state.cluster(), request.name()));
  // Each move is planned on a copy that has the earlier ones.
  core::Cluster drained = state.cluster();
  drained.nodes.at(id).node.set_drained(true);
  std::vector<core::Intent> intents;
  v1::NodeReply reply;
  for (const std::string& name : request.undo() ? core::Strings() : active_on(drained, id)) {
    Result<core::Intent> intent = move_off(state, drained, name, id);
    if (intent) {
      v1::NodeReply::Move& move = *reply.add_moved();
      move.set_workload(name);
      move.set_attempt(intent->attempt);
    } else if (request.force()) {
      reply.add_stopped(name);
      intent = core::stop_workload(drained, name);
    } else {
      return fail(fmt::format("{} cannot be moved: {}", name, one_line(intent.error())),
                  fmt::format("run `sparkd stop {}` first, or pass --force to stop what cannot be moved", name),
                  drained.node(id).node.name());
    }
    intents.push_back(TRY(std::move(intent)));
    if (intents.back().change) drained.workloads[name] = intents.back().change->workload;
  }
  TRY(set_drained(state, id, !request.undo()));
  for (const core::Intent& intent : intents) {
    if (intent.change) TRY(state.loop().commit({*intent.change}));
    reply.mutable_warnings()->Add(intent.warnings.begin(), intent.warnings.end());
  }
  for (const std::string& name : reply.stopped()) {
    core::Decision cancelled;
    core::cancel_rollout(state.cluster(), name, cancelled);
    TRY(state.loop().commit(std::move(cancelled.changes)));
  }
  state.loop().settle();
  return reply;
}

Result<> cap_clock(State& state, const v1::ClockRequest& request) {
  const std::string id = TRY(core::find_node(state.cluster(), request.node()));
  const core::NodeView& view = state.cluster().node(id);
  if (request.mhz() != 0 && (request.mhz() < core::kMinClockCap || request.mhz() > core::kMaxClockCap))
    return bad_input(fmt::format("a cap is from {} to {} MHz", core::kMinClockCap, core::kMaxClockCap),
                     "2100 is usual");
  if (request.mhz() != 0 && view.online && view.report.inventory().gpus() == 0)
    return fail("the node has no GPU", "name one that has", view.node.name());
  if (view.node.gpu_clock_cap_mhz() == request.mhz()) return {};
  TRY(state.change_node(id, [&](v1::Node& it) { it.set_gpu_clock_cap_mhz(request.mhz()); }));
  state.record(core::EventType::kClockCap, view.node.name(),
               request.mhz() == 0 ? "the GPU's clock is to be free"
                                  : fmt::format("the GPU's clock is to stay under {} MHz", request.mhz()),
               v1::Event::INFO);
  return {};
}

Result<v1::NodeReply> remove_node(State& state, Sessions& sessions, const v1::NodeRequest& request) {
  const std::string id = TRY(core::find_node(state.cluster(), request.name()));
  const std::string name = state.cluster().node(id).node.name();
  const core::Strings users = workloads_with(state.cluster(), [&](const v1::Group& it) { return core::wants(it, id); });
  v1::NodeReply reply;
  // No stop can reach a node once it is removed.
  if (!users.empty() && (!request.force() || state.cluster().node(id).online)) {
    return fail(fmt::format("the node has ranks of {}", core::join(users, ", ")),
                state.cluster().node(id).online
                    ? fmt::format("run `sparkd node drain {}` first", name)
                    : "start its agent and drain it; or, if it is gone for good, pass --force",
                name);
  }
  if (!users.empty()) {
    reply = TRY(drain_node(state, request));
    reply.add_warnings(
        fmt::format("if {} ever comes back, end its ranks of {} by hand", name, core::join(users, ", ")));
  }
  // A predecessor must not take over again if its move fails.
  for (const std::string& user : active_on(state.cluster(), id)) {
    core::Change change{state.cluster().workloads.at(user)};
    for (v1::Group& group : *change.workload.mutable_groups()) {
      if (core::has(group.nodes(), id)) core::retire_group(group);
    }
    TRY(state.loop().commit({change}));
  }
  TRY(state.remove_node(id));
  sessions.dismiss(id, not_a_member());
  state.record(core::EventType::kNodeRemoved, name, "the node is removed, and its certificate is refused",
               v1::Event::WARNING);
  state.loop().settle();
  return reply;
}

}  // namespace sparkd::daemon
