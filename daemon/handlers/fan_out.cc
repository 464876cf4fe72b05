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

v1::NodeWork& entry_for(v1::Work& work, const std::string& name) {
  const auto known = std::ranges::find(*work.mutable_nodes(), name, &v1::NodeWork::node);
  v1::NodeWork& entry = known != work.mutable_nodes()->end() ? *known : *work.add_nodes();
  entry.set_node(name);
  return entry;
}

class Follower {
 public:
  Follower(Controller& controller, std::string node, v1::Call call, bool resume, v1::NodeWork& work)
      : controller_(controller), node_(std::move(node)), call_(std::move(call)), resume_(resume), work_(work) {
    work_.set_done(false);
  }

  bool done() const { return work_.done(); }

  void step(std::chrono::milliseconds patience) {
    if (!remote_) remote_ = std::make_unique<RemoteCall>(controller_, node_, call_);
    for (std::optional<v1::CallReply> reply; !done() && (reply = remote_->next(std::exchange(patience, 0ms)));) {
      if (reply->has_fault()) return end(reply->fault());
      heard_ = Clock::now();
      if (reply->work().warnings().empty()) work_.clear_transfers();
      work_.MergeFrom(reply->work());
    }
    if (!done() && remote_->finished())
      end(core::to_fault(unavailable("the connection to the node broke", "check its agent").value()));
  }

 private:
  void end(const v1::Fault& fault) {
    const bool lost =
        remote_->finished() || !controller_.loop.call([&] { return controller_.state.cluster().node(node_).online; });
    remote_.reset();
    work_.clear_transfers();
    if (resume_ && lost && Clock::now() - heard_ < 60s) {
      work_.add_transfers()->set_doing("waiting for the node to come back");
      std::this_thread::sleep_for(100ms);
      return;
    }
    *work_.mutable_fault() = fault;
    work_.set_done(true);
  }

  Controller& controller_;
  const std::string node_;
  const v1::Call call_;
  const bool resume_;
  v1::NodeWork& work_;
  std::unique_ptr<RemoteCall> remote_;
  Clock::time_point heard_ = Clock::now();
};

}  // namespace

Result<core::Strings> choose_workers(Controller& controller,
                                     const google::protobuf::RepeatedPtrField<std::string>& names, v1::Work& work) {
  controller.await_nodes();
  return controller.loop.call([&]() -> Result<core::Strings> {
    core::Strings ids;
    core::Strings named;
    for (const std::string& name : names)
      named.push_back(TRY(at("--node", core::find_node(controller.state.cluster(), name))));
    for (const auto& [id, view] : controller.state.cluster().nodes) {
      const std::string& name = view.node.name();
      if (!names.empty() && !core::has(named, id)) continue;
      const Result<> fit = at(name, controller.sessions.require(id, "assets"));
      if (!names.empty()) TRY(fit);
      if (fit) ids.push_back(id);
      if (!fit) entry_for(work, name).add_warnings("left out: " + fit.error().cause);
    }
    if (ids.empty()) return fail("no node is online", "see `sparkd status`");
    return ids;
  });
}

bool fan_out(Controller& controller, const std::map<std::string, v1::Call>& calls, bool resume, v1::Work& work,
             const WorkSink& sink) {
  std::list<Follower> followers;
  for (const auto& [id, call] : calls) {
    const std::string name = controller.loop.call([&] { return controller.state.cluster().node(id).node.name(); });
    followers.emplace_back(controller, id, call, resume, entry_for(work, name));
  }
  for (Follower& follower : followers) follower.step(0ms);
  do {
    auto patience = 200ms;
    for (Follower& follower : followers) {
      if (!follower.done()) follower.step(std::exchange(patience, 0ms));
    }
    if (!sink(work)) return false;
  } while (!std::ranges::all_of(followers, &Follower::done));
  return std::ranges::none_of(work.nodes(), &v1::NodeWork::has_fault);
}

}  // namespace sparkd::daemon
