#include "cli/progress/jobs.h"

#include "cli/output/terminal.h"
#include "cli/progress/start_progress.h"
#include "cli/progress/transfers.h"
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
  TransferPrinter show_copies;
  std::jthread log;
  bool released = false;
  TRY(watch_until(client, [&](const Client& current, const v1::ClusterStatus& status) {
    job = find_job(status, name);
    if (!job || job->groups(0).attempt() != attempt) {
      job = fail("another command has removed the job", "`sparkd events` shows what happened");
      return true;
    }
    const v1::GroupStatus& group = job->groups(0);
    if (group.stage() == v1::Attempt::PREPARING) {
      progress.show(current, group);
    } else if (!std::exchange(released, true)) {
      show_live({});
      if (show == Show::kOutput) log = std::jthread(std::bind_front(print_log, current, name, group.ranks_size() > 1));
    }
    if (job->has_new_image()) progress.report_news(group);
    if (job->has_new_image() && job->phase() == v1::Phase::COLLECTING && !job->has_fault() &&
        !group.ranks(0).transfers().empty()) {
      if (log.joinable()) log.join();
      v1::ClusterProgress copies;
      copies.add_nodes()->set_node(name);
      *copies.mutable_nodes(0)->mutable_transfers() = group.ranks(0).transfers();
      show_copies(copies);
    }
    return core::has_ended(*job);
  }));
  if (job && log.joinable()) log.join();
  return job;
}

}  // namespace sparkd::cli
