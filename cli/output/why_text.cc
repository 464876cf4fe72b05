#include "cli/output/why_text.h"

#include "cli/output/terminal.h"
#include "core/diagnosis/stacks.h"
#include "core/model/fault.h"
#include "core/model/phase.h"

namespace sparkd::cli {
namespace {

void add_incident(const v1::Incident& incident, core::Strings& lines) {
  const v1::Fault& fault = incident.fault();
  lines.push_back(fmt::format("\nRevision {} failed at {}.", incident.revision(), local_time(incident.unix_ms())));
  lines.push_back("  cause:  " + fault.cause());
  lines.push_back("  where:  " + fault.place());
  for (const std::string& line : fault.output()) lines.push_back("    | " + line);
  lines.push_back("  remedy: " + fault.remedy());
  lines.push_back("  sparkd: " + incident.response());
}

void add_stacks(const v1::Incident& incident, core::Strings& lines) {
  constexpr int kMaxFrames = 8;
  if (incident.stacks().empty()) return;
  lines.emplace_back("\nWhere it stood, with the innermost call first (`--json` has more calls and threads):");
  for (const v1::Stack& stack : incident.stacks()) {
    if (core::is_resting(stack)) continue;
    lines.push_back(fmt::format("  rank {}, {}, {}", stack.rank(), stack.process(), stack.thread()));
    for (int depth = 0; depth < std::min(stack.frames_size(), kMaxFrames); ++depth)
      lines.push_back("    " + stack.frames(depth));
  }
}

}  // namespace

std::string why_text(const v1::Explanation& explanation) {
  const v1::WorkloadStatus& status = explanation.status();
  const auto& incidents = explanation.incidents();
  const bool told_below = status.phase() == v1::Phase::FAILED || status.reason().empty();
  core::Strings lines{fmt::format("{} is {}{}", status.name(), core::name_of(status.phase()),
                                  told_below ? "." : ": " + status.reason())};
  if (status.reason_code() == v1::WorkloadStatus::WANTS_KEY) lines.push_back("  remedy: " + status.fault().remedy());
  if (incidents.empty()) return core::join(lines, "\n") + "\nIt has not failed.";
  add_incident(incidents[0], lines);
  add_stacks(incidents[0], lines);
  lines.push_back(fmt::format("\n`sparkd logs {} --failed` has the end of each rank's log.", status.name()));
  if (incidents.size() > 1) lines.emplace_back("\nBefore that:");
  for (int older = 1; older < incidents.size(); ++older)
    lines.push_back(fmt::format("  {}  {}", local_time(incidents[older].unix_ms()),
                                one_line(core::to_error(incidents[older].fault()))));
  return core::join(lines, "\n");
}

}  // namespace sparkd::cli
