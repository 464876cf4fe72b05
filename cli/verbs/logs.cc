#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "core/model/fault.h"
#include "core/plan/resolve.h"

namespace sparkd::cli {
namespace {

Result<> logs(const Arguments& arguments) {
  constexpr uint32_t kLongestTail = 1'000'000;
  v1::LogsRequest request;
  request.set_name(arguments.text("NAME"));
  request.set_follow(arguments.has("--follow"));
  request.set_rejected(arguments.has("--rejected"));
  request.set_failed(arguments.has("--failed"));
  if (const auto tail = TRY(arguments.number("--tail", 0, kLongestTail))) request.set_tail(*tail);
  if (const auto rank = TRY(arguments.number("--rank", 0, core::kMostRanks))) request.set_rank(*rank);

  Result<> whole;
  TRY(TRY(find_controller()).logs(request, [&](const v1::LogsReply& reply) {
    if (reply.has_fault()) {
      Error error = core::to_error(reply.fault());
      error.cause = "its log is missing or cut short: " + error.cause;
      if (request.follow() || !whole) warn(one_line(error));
      whole = Failure(error);
    }
    for (const v1::LogLine& line : reply.lines()) {
      if (arguments.json()) {
        print_json(line);
      } else {
        print(fmt::format("[rank {} {}] {}", line.rank(), line.node(), line.text()));
      }
    }
    return true;
  }));
  return whole;
}

}  // namespace

Verb logs_verb() {
  return {"logs",
          "Show the output of every rank, merged by time",
          {deployment_name(),
           {"--follow,-f", "", "Keep printing until the ranks end"},
           {"--tail,-n", "N", "Start from each rank's last N lines"},
           {"--rank", "N", "Only this rank"},
           {"--rejected", "", "The log of the replacement that failed"},
           {"--failed", "", "What was kept of the last failure, even after a restart"},
           {"--json", "", "Print one JSON object a line"}},
          logs};
}

}  // namespace sparkd::cli
