#include "cli/progress/jobs.h"
#include "cli/verbs/verbs.h"
#include "core/model/fault.h"
#include "core/plan/resolve.h"

namespace sparkd::cli {
namespace {

struct LogsOptions : Options {
  Text name = deployment_name();
  Flag follow = flag("--follow,-f", "Keep printing until the ranks end");
  Number tail = number("--tail,-n", "N", {0, 1'000'000}, "Start from each rank's last N lines");
  Number rank = number("--rank", "N", {0, core::kMaxRanks}, "Only this rank");
  Flag rejected = flag("--rejected", "The log of the replacement that failed");
  Flag failed = flag("--failed", "What was kept of the last failure, even after a restart");
  Flag json = flag("--json", "Print one JSON object a line");
};

struct JobLogsOptions : LogsOptions {
  JobLogsOptions() {
    omit({&rejected, &failed});
    parameter_of(&name).help = "The job";
    parameter_of(&name).names_deployment = false;
  }
};

Result<> logs(const LogsOptions& options) {
  v1::LogsRequest request;
  request.set_name(options.name);
  request.set_follow(options.follow);
  request.set_rejected(options.rejected);
  request.set_failed(options.failed);
  if (options.tail) request.set_tail(*options.tail);
  if (options.rank) request.set_rank(*options.rank);

  Result<> whole;
  TRY(TRY(find_controller()).stream(&Api::Logs, request, [&](const v1::LogsReply& reply) {
    if (reply.has_fault()) {
      Error error = core::to_error(reply.fault());
      error.cause = "its log is missing or cut short: " + error.cause;
      if (request.follow() || !whole) warn(one_line(error));
      whole = Failure(error);
    }
    for (const v1::LogLine& line : reply.lines()) {
      options.json ? print_json(line) : print(fmt::format("[rank {} {}] {}", line.rank(), line.node(), line.text()));
    }
    return true;
  }));
  return whole;
}

Result<> job_logs(const JobLogsOptions& options) {
  TRY(find_job(TRY(TRY(find_controller()).status()), options.name));
  return logs(options);
}

}  // namespace

Verb logs_verb() {
  return {"logs", "Show the output of every rank, merged by time", logs};
}

Verb job_logs_verb() {
  return {"logs", logs_verb().summary, job_logs};
}

}  // namespace sparkd::cli
