// Applies the files of `fabric setup`. Each node undoes its part by itself unless it is told to keep it, and none is
// told so until all of them can be reached as before.
#include "core/fabric/setup.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using NetplanStep = v1::Call::NetplanTrial;

class NetplanRollout {
 public:
  NetplanRollout(const ControlHandle& control, const std::vector<v1::FabricSetup::NodeFile>& files,
                 const core::DoctorInput& before)
      : control_(control), files_(files), before_(before) {}

  Result<> apply() const {
    // The rest of the nodes' time is for telling them.
    const auto deadline = platform::monotonic_time() + (core::kNetplanTrialTime * 2 / 3);
    Result<> outcome =
        take_on_all(NetplanStep::BEGIN, deadline).and_then([&] { return await_settled(true, deadline); });
    const bool keeps = outcome.has_value();
    if (keeps) outcome = take_on_all(NetplanStep::KEEP, platform::monotonic_time() + 30s);
    if (outcome) {
      for (const v1::FabricSetup::NodeFile& file : files_) record(file.node(), "is applied", v1::Event::INFO);
      return {};
    }
    outcome.error().kind = Error::Kind::kFailed;
    outcome.error().cause += keeps ? ". Other nodes may have kept their files, so run this again" : ". " + undo();
    record(outcome.error().place, "is not applied: " + outcome.error().cause, v1::Event::WARNING);
    return outcome;
  }

 private:
  // Says what has come of it. A node that is cut off answers only once it has undone the change by itself.
  std::string undo() const {
    const auto deadline = platform::monotonic_time() + core::kNetplanTrialTime + 60s;
    const Result<> undone =
        take_on_all(NetplanStep::UNDO, deadline).and_then([&] { return await_settled(false, deadline); });
    if (undone) return "The change is undone on every node";
    return fmt::format("Undoing the change has not worked ({}); mend /etc/netplan there before it reboots",
                       one_line(undone.error()));
  }

  // Asks all nodes at once, and again until each has answered, since netplan may break their streams.
  Result<> take_on_all(NetplanStep::Step step, std::chrono::milliseconds deadline) const {
    std::map<std::string, v1::Call> open;
    for (const v1::FabricSetup::NodeFile& file : files_) {
      NetplanStep& request = *open[file.node()].mutable_netplan_trial();
      request.set_id(id_);
      request.set_step(step);
      request.set_text(file.text());
    }
    Result<> outcome;
    while (outcome && !open.empty()) {
      if (platform::monotonic_time() > deadline)
        return fail("the node no longer reaches the controller", core::kCutOffRemedy, open.begin()->first);
      std::map<std::string, AgentCall> calls;
      for (const auto& [node, call] : open)
        calls.try_emplace(node, control_, TRY(control_.read(core::find_node, node)), call);
      for (auto& [node, call] : calls) {
        const Result<v1::CallReply> reply = at(node, call.await(deadline - platform::monotonic_time()));
        if (!reply && reply.error().kind == Error::Kind::kUnavailable) continue;
        open.erase(node);
        if (!reply) outcome = Failure(reply.error());
      }
      if (!open.empty()) platform::pause({}, 500ms);
    }
    return outcome;
  }

  Result<> check_all(bool applied) const {
    const core::DoctorInput after = gather_checkups(control_);
    for (const auto& [node, visit] : before_.visits) {
      if (!after.checkup_of(node).has_report())
        return fail("the node no longer reaches the controller", core::kCutOffRemedy, node);
    }
    for (const v1::FabricSetup::NodeFile& file : files_) {
      const v1::Checkup& then = before_.checkup_of(file.node());
      const v1::Checkup& now = after.checkup_of(file.node());
      TRY(applied ? core::check_applied(file, then, now) : core::check_undone(file, then, now));
    }
    return {};
  }

  // Addresses go and come for a while after netplan has returned, so one good look is not enough.
  Result<> await_settled(bool applied, std::chrono::milliseconds deadline) const {
    for (int good = 0; good < 3; platform::pause({}, 1s)) {
      Result<> checked = check_all(applied);
      if (!checked && platform::monotonic_time() > deadline) return checked;
      good = checked ? good + 1 : 0;
    }
    return {};
  }

  void record(const std::string& node, const std::string& what, v1::Event::Severity severity) const {
    control_.call([&](State& state) {
      state.record(core::EventType::kFabricSetup, node, fmt::format("{} {}", core::kNetplanFile, what), severity);
    });
  }

  const ControlHandle& control_;
  const std::vector<v1::FabricSetup::NodeFile>& files_;
  const core::DoctorInput& before_;
  const std::string id_ = platform::random_hex(8);
};

}  // namespace

Result<> apply_netplan(const ControlHandle& control, const std::vector<v1::FabricSetup::NodeFile>& files,
                       const core::DoctorInput& before) {
  static std::mutex running;
  const std::unique_lock alone(running, std::try_to_lock);
  if (!alone) return fail("another `fabric setup --apply` is under way", "wait for it to end");
  return NetplanRollout(control, files, before).apply();
}

}  // namespace sparkd::daemon
