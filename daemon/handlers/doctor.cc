#include "core/doctor/report.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// Returns the smallest offset that explains the times: the node read its clock at some moment between the two of ours.
std::chrono::milliseconds least_offset(int64_t asked_ms, int64_t theirs_ms, int64_t answered_ms) {
  return std::chrono::milliseconds(theirs_ms - std::clamp(theirs_ms, asked_ms, std::max(asked_ms, answered_ms)));
}

}  // namespace

core::DoctorInput gather_checkups(const ControlHandle& control) {
  control.await_nodes();
  core::DoctorInput input;
  std::map<std::string, std::string> ids;  // The key is a node's name.
  control.read([&](const core::Cluster& cluster) {
    for (const std::string& id : cluster.online_nodes()) ids[cluster.node(id).node.name()] = id;
  });
  v1::Call request;
  request.mutable_examine();
  const int64_t asked_ms = platform::unix_ms();
  const auto deadline = platform::monotonic_time() + 3s;
  std::map<std::string, AgentCall> calls;
  for (const auto& [name, id] : ids) calls.try_emplace(name, control, id, request);
  for (auto& [name, call] : calls) {
    core::NodeCheckup& visit = input.visits[name];
    visit.checkup = call.await(deadline - platform::monotonic_time()).map(&v1::CallReply::checkup);
    if (visit.checkup) visit.clock_ahead = least_offset(asked_ms, visit.checkup->unix_ms(), platform::unix_ms());
  }
  input.status = control.status();
  for (v1::NodeStatus& node : *input.status.mutable_nodes()) {
    // A node that has come or gone meanwhile is judged as it was.
    node.set_online(input.visits.contains(node.name()));
    if (!input.checkup_of(node.name()).has_report()) continue;
    *node.mutable_inventory() = input.checkup_of(node.name()).report().inventory();
    *node.mutable_health() = input.checkup_of(node.name()).report().health();
  }
  return input;
}

Result<v1::Examination> examine_cluster(const ControlHandle& control, const Path& state_folder,
                                        const v1::ExamineRequest& request) {
  constexpr uint32_t kEventsReported = 60;
  const core::DoctorInput input = gather_checkups(control);
  const std::vector<v1::Check> checks = core::run_checks(input);
  v1::Examination examination;
  examination.mutable_checks()->Assign(checks.begin(), checks.end());
  if (!request.with_report()) return examination;
  if (!request.selftest().empty()) {
    examination.set_report(core::selftest_report_of(input, checks,
                                                    {request.selftest().begin(), request.selftest().end()},
                                                    platform::host_name(), TRY(control.call(&State::masker))));
    return examination;
  }
  // Events and statuses have each deployment's own secrets masked already.
  const std::vector<v1::Event> events = TRY(TRY(Store::open_read_only(state_folder)).events("", 0, kEventsReported));
  examination.set_report(core::report_of(input, checks, events, TRY(control.call(&State::masker))));
  return examination;
}

}  // namespace sparkd::daemon
