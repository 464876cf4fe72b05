#include "daemon/handlers/doctor.h"

#include "core/doctor/report.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/intents.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// The node read its clock at some moment between the two of ours.
std::chrono::milliseconds least_offset(int64_t asked_ms, int64_t theirs_ms, int64_t answered_ms) {
  return std::chrono::milliseconds(theirs_ms - std::clamp(theirs_ms, asked_ms, std::max(asked_ms, answered_ms)));
}

}  // namespace

core::DoctorInput visit_nodes(Controller& controller) {
  controller.await_nodes();
  core::DoctorInput patient;
  std::map<std::string, std::string> ids;  // By name.
  controller.loop.call([&] {
    for (const std::string& id : controller.state.cluster().online_nodes()) {
      const std::string& name = controller.state.cluster().node(id).node.name();
      const Result<> able = controller.sessions.require(id, "fabric");
      if (able) ids[name] = id;
      if (!able) patient.visits[name] = {Failure(able.error())};
    }
  });
  v1::Call request;
  request.mutable_examine();
  const int64_t asked_ms = platform::unix_ms();
  const auto deadline = platform::monotonic_time() + 3s;
  std::map<std::string, RemoteCall> calls;
  for (const auto& [name, id] : ids) calls.try_emplace(name, controller, id, request);
  for (auto& [name, call] : calls) {
    core::NodeCheckup& visit = patient.visits[name];
    visit.checkup = call.await(deadline - platform::monotonic_time()).map(&v1::CallReply::checkup);
    if (visit.checkup) visit.clock_ahead = least_offset(asked_ms, visit.checkup->unix_ms(), platform::unix_ms());
  }
  patient.status = controller.loop.call([&] { return controller.status(); });
  for (v1::NodeStatus& node : *patient.status.mutable_nodes()) {
    // A node that has come or gone meanwhile is judged as it was.
    node.set_online(patient.visits.contains(node.name()));
    if (!patient.checkup_of(node.name()).has_report()) continue;
    *node.mutable_inventory() = patient.checkup_of(node.name()).report().inventory();
    *node.mutable_health() = patient.checkup_of(node.name()).report().health();
  }
  return patient;
}

Result<v1::Examination> examine_cluster(Controller& controller, const v1::ExamineRequest& request) {
  constexpr uint32_t kEventsTold = 60;
  const core::DoctorInput patient = visit_nodes(controller);
  const std::vector<v1::Check> checks = core::run_checks(patient);
  v1::Examination examination;
  examination.mutable_checks()->Assign(checks.begin(), checks.end());
  if (!request.with_report()) return examination;
  // Events and statuses have each deployment's own secrets masked already.
  TRY(controller.loop.call([&]() -> Result<> {
    const std::vector<v1::Event> events = TRY(controller.state.store().events("", 0, kEventsTold));
    examination.set_report(core::report_of(patient, checks, events, TRY(controller.state.masker())));
    return {};
  }));
  return examination;
}

}  // namespace sparkd::daemon
