#include "cli/progress/jobs.h"

#include "cli/output/terminal.h"
#include "cli/progress/start_progress.h"
#include "cli/progress/waiting.h"
#include "core/reconcile/jobs.h"

namespace sparkd::cli {
namespace {

// The output of a job on one node is the command's own, so that it can be piped.
void print_log(const Client& client, const std::string& name, bool labelled, const std::stop_token& stop) {
  v1::LogsRequest request;
  request.set_name(name);
  request.set_follow(true);
  bool whole = true;
  const auto each = [&](const v1::LogsReply& reply) {
    whole = whole && !reply.has_fault();
    for (const v1::LogLine& line : reply.lines())
      print(labelled ? fmt::format("[rank {} {}] {}", line.rank(), line.node(), line.text()) : line.text());
    return true;
  };
  if ((!client.stream(&Api::Logs, request, each, stop) || !whole) && !stop.stop_requested())
    warn(fmt::format("the output is cut short; `sparkd job logs {}` has all of it", name));
}

}  // namespace

Result<v1::WorkloadStatus> find_job(const v1::ClusterStatus& status, const std::string& name) {
  core::Strings names;
  for (const v1::WorkloadStatus& job : status.jobs()) {
    if (job.name() == name) return job;
    names.push_back(job.name());
  }
  return bad_input(fmt::format("there is no job `{}`{}", name, core::did_you_mean(name, names)),
                   "`sparkd job list` shows them");
}

Result<v1::WorkloadStatus> await_job(const Client& client, const std::string& name, Show show) {
  Result<v1::WorkloadStatus> job = TRY(find_job(TRY(client.status()), name));
  const std::string attempt = job->groups(0).attempt();
  StartProgress progress(name);
  std::jthread log;
  TRY(watch_until(client, [&](const Client& current, const v1::ClusterStatus& status) {
    job = find_job(status, name);
    if (!job || job->groups(0).attempt() != attempt) {
      job = fail("another command has removed the job", "`sparkd events` shows what happened");
      return true;
    }
    const v1::GroupStatus& group = job->groups(0);
    if (group.stage() == v1::Attempt::PREPARING) {
      progress.show(current, group);
    } else if (!log.joinable()) {
      show_live({});
      if (show == Show::kOutput) log = std::jthread(std::bind_front(print_log, current, name, group.ranks_size() > 1));
    }
    return core::has_ended(*job);
  }));
  if (job && log.joinable()) log.join();
  return job;
}

}  // namespace sparkd::cli
