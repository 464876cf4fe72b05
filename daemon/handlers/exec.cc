#include <future>

#include "core/model/fault.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/orphans.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

struct Destination {
  std::string node_id;
  std::string place;
  v1::Call call;
};

Result<Destination> find_rank(const core::Cluster& cluster, const v1::ExecRequest::Start& start) {
  TRY(core::check_not_orphaned(cluster, start.name()));
  const v1::Group* group = TRY(core::find_target(cluster, start.name()));
  if (const v1::Group* serving = core::find_group(cluster.workloads.at(start.name()), v1::Group::PREDECESSOR))
    group = serving;
  if (!core::is_live(group->attempt())) {
    return fail(start.name() + " is not running",
                fmt::format("`sparkd start {}` starts it, and `sparkd shell RECIPE` opens its image with no engine",
                            start.name()));
  }
  const auto& ranks = group->attempt().plan().ranks();
  const auto rank = std::ranges::find(ranks, start.rank(), [](const v1::RankPlan& it) { return it.spec().rank(); });
  if (rank == ranks.end()) return core::no_such_rank(start.name(), start.rank(), ranks.size());
  Destination destination{group->nodes(static_cast<int>(rank - ranks.begin()))};
  destination.place = fmt::format("rank {} on {}", start.rank(), cluster.node(destination.node_id).node.name());
  TRY(at(destination.place, check_online(cluster.node(destination.node_id))));
  v1::Call::Exec& exec = *destination.call.mutable_exec();
  exec.set_group(group->id());
  exec.set_attempt(group->attempt().id());
  *exec.mutable_command() = start.command();
  *exec.mutable_env() = rank->release().env();
  if (start.has_terminal()) *exec.mutable_terminal() = start.terminal();
  exec.set_terminal_type(start.terminal_type());
  return destination;
}

Result<> relay_output(AgentCall& call, const ExecPeer& peer) {
  while (!call.finished() && !peer.gone()) {
    const std::optional<v1::CallReply> reply = call.next(100ms);
    if (reply && reply->has_fault()) return Failure(core::to_error(reply->fault()));
    if (reply && reply->has_output() && (!peer.write(reply->output()) || reply->output().has_status())) return {};
  }
  return unavailable("the connection to the node broke", "see `sparkd status`");
}

}  // namespace

Result<> relay_exec(const ControlHandle& control, const v1::ExecRequest::Start& start, const ExecPeer& peer) {
  const Destination destination = TRY(control.read(find_rank, start));
  AgentCall call(control, destination.node_id, destination.call);
  const std::future<void> reader = std::async(std::launch::async, [&] {
    while (const std::optional<v1::ExecInput> input = peer.read()) call.inputs().push(*input);
  });
  const Result<> done = at(destination.place, relay_output(call, peer));
  call.inputs().close();
  // A last message tells the client to close its side. A read cannot be ended otherwise without losing what was
  // written.
  if (!done) peer.write({});
  if (reader.wait_for(30s) != std::future_status::ready) peer.cancel();
  return done;
}

}  // namespace sparkd::daemon
