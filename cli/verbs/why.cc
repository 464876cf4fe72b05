#include "cli/verbs/verbs.h"
#include "core/diagnosis/stacks.h"
#include "core/model/fault.h"
#include "core/model/phase.h"

namespace sparkd::cli {
namespace {

void print_incident(const v1::Incident& incident) {
  const v1::Fault& fault = incident.fault();
  print(fmt::format("\nRevision {} failed at {}.", incident.revision(), local_time(incident.unix_ms())));
  print("  cause:  " + fault.cause());
  print("  where:  " + fault.place());
  for (const std::string& line : fault.output()) print("    | " + line);
  print("  remedy: " + fault.remedy());
  print("  sparkd: " + incident.response());
}

void print_stacks(const v1::Incident& incident) {
  constexpr int kMaxFrames = 8;
  if (incident.stacks().empty()) return;
  print("\nWhere it stood, with the innermost call first (`--json` has more calls and threads):");
  for (const v1::Stack& stack : incident.stacks()) {
    if (core::is_resting(stack)) continue;
    print(fmt::format("  rank {}, {}, {}", stack.rank(), stack.process(), stack.thread()));
    for (int depth = 0; depth < std::min(stack.frames_size(), kMaxFrames); ++depth) print("    " + stack.frames(depth));
  }
}

Result<> why(const DeploymentOptions& options) {
  const v1::Explanation explanation = TRY(TRY(find_controller()).call(&Api::Explain, named(options.name)));
  if (options.json) return print_json_result(explanation);
  const v1::WorkloadStatus& status = explanation.status();
  const auto& incidents = explanation.incidents();
  const bool told_below = status.phase() == v1::Phase::FAILED || status.reason().empty();
  print(fmt::format("{} is {}{}", status.name(), core::name_of(status.phase()),
                    told_below ? "." : ": " + status.reason()));
  if (status.reason_code() == v1::WorkloadStatus::WANTS_KEY) print("  remedy: " + status.fault().remedy());
  if (incidents.empty()) {
    print("It has not failed.");
    return {};
  }
  print_incident(incidents[0]);
  print_stacks(incidents[0]);
  print(fmt::format("\n`sparkd logs {} --failed` has the end of each rank's log.", status.name()));
  if (incidents.size() > 1) print("\nBefore that:");
  for (int older = 1; older < incidents.size(); ++older)
    print(fmt::format("  {}  {}", local_time(incidents[older].unix_ms()),
                      one_line(core::to_error(incidents[older].fault()))));
  return {};
}

}  // namespace

Verb why_verb() {
  return {"why", "Explain a deployment's last failure: its first cause on any rank, and the remedy", why};
}

}  // namespace sparkd::cli
