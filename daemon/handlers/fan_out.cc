#include "daemon/handlers/fan_out.h"

#include <list>
#include <thread>

#include "core/model/fault.h"
#include "core/reconcile/placement.h"
#include "daemon/control/agent_call.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

v1::NodeProgress& entry_for(v1::ClusterProgress& progress, const std::string& name) {
  const auto known = std::ranges::find(*progress.mutable_nodes(), name, &v1::NodeProgress::node);
  v1::NodeProgress& entry = known != progress.mutable_nodes()->end() ? *known : *progress.add_nodes();
  entry.set_node(name);
  return entry;
}

// One node's call, whose replies are merged into `progress`.
class NodeCall {
 public:
  NodeCall(const ControlHandle& control, std::string node, v1::Call call, bool resume, v1::NodeProgress& progress)
      : control_(control), node_(std::move(node)), call_(std::move(call)), resume_(resume), progress_(progress) {
    progress_.set_done(false);
  }

  bool done() const { return progress_.done(); }

  void step(std::chrono::milliseconds timeout) {
    if (!open_) open_ = std::make_unique<AgentCall>(control_, node_, call_);
    for (std::optional<v1::CallReply> reply; !done() && (reply = open_->next(std::exchange(timeout, 0ms)));) {
      if (reply->has_fault()) return end(reply->fault());
      last_reply_ = Clock::now();
      if (reply->progress().warnings().empty()) progress_.clear_transfers();
      progress_.MergeFrom(reply->progress());
    }
    if (!done() && open_->finished())
      end(core::to_fault(unavailable("the connection to the node broke", "check its agent").value()));
  }

 private:
  void end(const v1::Fault& fault) {
    const bool lost = open_->finished() || open_->lost();
    open_.reset();
    progress_.clear_transfers();
    if (resume_ && lost && Clock::now() - last_reply_ < 60s) {
      progress_.add_transfers()->set_doing("waiting for the node to come back");
      std::this_thread::sleep_for(100ms);
      return;
    }
    *progress_.mutable_fault() = fault;
    progress_.set_done(true);
  }

  const ControlHandle control_;
  const std::string node_;
  const v1::Call call_;
  const bool resume_;
  v1::NodeProgress& progress_;
  std::unique_ptr<AgentCall> open_;
  Clock::time_point last_reply_ = Clock::now();
};

}  // namespace

Result<core::Strings> choose_online_nodes(const ControlHandle& control,
                                          const google::protobuf::RepeatedPtrField<std::string>& names,
                                          v1::ClusterProgress& progress) {
  control.await_nodes();
  return control.read([&](const core::Cluster& cluster) -> Result<core::Strings> {
    core::Strings ids;
    core::Strings named;
    for (const std::string& name : names) named.push_back(TRY(at("--node", core::find_node(cluster, name))));
    for (const auto& [id, view] : cluster.nodes) {
      const std::string& name = view.node.name();
      if (!names.empty() && !core::has(named, id)) continue;
      const Result<> online = at(name, check_online(view));
      if (!names.empty()) TRY(online);
      if (online) ids.push_back(id);
      if (!online) entry_for(progress, name).add_warnings("left out: " + online.error().cause);
    }
    if (ids.empty()) return fail("no node is online", "see `sparkd status`");
    return ids;
  });
}

bool fan_out(const ControlHandle& control, const std::map<std::string, v1::Call>& calls, bool resume,
             v1::ClusterProgress& progress, const ProgressSink& sink) {
  std::list<NodeCall> node_calls;
  for (const auto& [id, call] : calls) {
    const std::string name = control.read([&](const core::Cluster& cluster) { return cluster.node(id).node.name(); });
    node_calls.emplace_back(control, id, call, resume, entry_for(progress, name));
  }
  for (NodeCall& node_call : node_calls) node_call.step(0ms);
  do {
    auto timeout = 200ms;
    for (NodeCall& node_call : node_calls) {
      if (!node_call.done()) node_call.step(std::exchange(timeout, 0ms));
    }
    if (!sink(progress)) return false;
  } while (!std::ranges::all_of(node_calls, &NodeCall::done));
  return std::ranges::none_of(progress.nodes(), &v1::NodeProgress::has_fault);
}

}  // namespace sparkd::daemon
