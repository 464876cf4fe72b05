#include "cli/selftest/workload.h"

#include "cli/progress/start_progress.h"
#include "cli/progress/waiting.h"
#include "core/gateway/api.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/reconcile/jobs.h"
#include "core/report/json.h"
#include "core/text/json_pointer.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;

bool has_settled(const v1::WorkloadStatus& workload) {
  return core::has(std::array{v1::Phase::READY, v1::Phase::FAILED, v1::Phase::STOPPED}, workload.phase()) ||
         workload.reason_code() == v1::WorkloadStatus::WANTS_KEY;
}

Result<v1::WorkloadStatus> check_serves(v1::WorkloadStatus workload) {
  if (workload.phase() == v1::Phase::READY) return workload;
  return workload.has_fault() ? Failure(core::to_error(workload.fault()))
                              : fail("another command has stopped it", "run the self-test again");
}

}  // namespace

Result<core::Strings> TestWorkload::choose_nodes(const core::Strings& among) const {
  const bool named = !loaded_.request.bundle().options().nodes().empty();
  const v1::PlanReply plan = TRY(client_.call(&Api::PlanRun, named ? loaded_.request : request_on(among)));
  return core::Strings(plan.nodes().begin(), plan.nodes().end());
}

Result<v1::WorkloadStatus> TestWorkload::run_job(const v1::Job& job, const core::Strings& nodes) {
  TRY(remove());
  v1::JobRequest request;
  *request.mutable_run() = request_on(nodes);
  // The jobs need no model, and are not the engine's server.
  request.mutable_run()->mutable_bundle()->mutable_options()->set_no_fetch(true);
  *request.mutable_job() = job;
  request.set_node_count(static_cast<uint32_t>(nodes.size()));
  TRY(client_.call(&Api::RunJob, request));
  return await([](const v1::WorkloadStatus& it) { return core::has_ended(it); });
}

Result<v1::WorkloadStatus> TestWorkload::serve(const core::Strings& nodes) {
  TRY(remove());
  TRY(client_.call(&Api::Run, request_on(nodes)));
  return await(has_settled).and_then(check_serves);
}

Result<v1::WorkloadStatus> TestWorkload::crash_and_await_restart(const v1::WorkloadStatus& serving) {
  v1::ExecRequest::Start kill;
  kill.set_name(kName);
  kill.set_rank(serving.groups(0).ranks_size() - 1);
  // A container has a PID namespace of its own, so this reaches nothing outside it.
  for (const char* word : {"sh", "-c", "kill -KILL -1"}) kill.add_command(word);
  // The command ends with its container, so its result counts only if the rank lives on.
  const Result<int> killed = client_.exec(
      kill, [](const auto& /*send*/, const auto& /*stop*/) {}, [](const auto& /*output*/) { return true; });
  const auto has_died = [&](const v1::WorkloadStatus& it) {
    return it.phase() != v1::Phase::READY || it.restarts() > serving.restarts();
  };
  if (!await(has_died, 1min) && !interrupted())
    return fail("the rank's end has not been noticed" + (killed ? "" : "; the kill says: " + one_line(killed.error())),
                "see `sparkd events`");
  const auto limit = 3min + std::chrono::seconds(static_cast<int64_t>(2 * serving.last_start_seconds()));
  const auto is_over = [&](const v1::WorkloadStatus& it) { return has_settled(it) && has_died(it); };
  return await(is_over, limit).and_then(check_serves);
}

Result<std::string> TestWorkload::chat(const std::string& question) {
  v1::Chunk request;
  const core::Json message{{"role", "user"}, {"content", question}};
  request.set_data(core::dump(
      {{"model", kName}, {"messages", {message}}, {"max_tokens", 16}, {"temperature", 0}, {"stream", true}}, -1));
  std::string reply;
  std::stop_source cancel;
  const std::jthread watchdog([&](const std::stop_token& stop) {
    const auto deadline = platform::monotonic_time() + 2min;
    while (platform::pause(stop, 100ms)) {
      if (interrupted() || platform::monotonic_time() > deadline) cancel.request_stop();
    }
  });
  const auto take = [&](const v1::Chunk& chunk) {
    reply += chunk.data();
    return true;
  };
  const Result<> asked = client_.stream(&Api::Chat, request, take, cancel.get_token());
  if (cancel.stop_requested()) return fail("the model has not answered", "run the self-test again");
  TRY(Result<>(asked));
  std::string answer;
  for (const std::string& line : core::split(reply, '\n')) {
    if (!line.starts_with("data:")) continue;
    const core::Json event = core::Json::parse(line.substr(5), nullptr, false);
    if (event.contains("error")) return fail(core::message_in(line.substr(5)), "see `sparkd events`");
    if (const core::Json piece = core::value_at(event, "/choices/0/delta/content"); piece.is_string())
      answer += piece.get<std::string>();
  }
  return core::join(core::words_of(core::printable(answer)), " ");
}

Result<core::Strings> TestWorkload::log_of(uint32_t rank) const {
  v1::LogsRequest request = named<v1::LogsRequest>(kName);
  request.set_rank(rank);
  request.set_tail(20);
  core::Strings lines;
  TRY(client_.stream(&Api::Logs, request, [&](const v1::LogsReply& reply) {
    for (const v1::LogLine& line : reply.lines()) lines.push_back(line.text());
    return true;
  }));
  return lines;
}

Result<> TestWorkload::remove() {
  // Ctrl-C also ends the ssh of a client on a laptop.
  if (interrupted_) client_ = TRY(client_.reconnect());
  const auto deadline = platform::monotonic_time() + 2min;
  for (bool asked = false; !TRY(status_of(client_, kName)).name().empty(); platform::pause({}, 100ms)) {
    v1::WorkloadRef request = named(kName);
    request.set_skip_drain(true);
    if (!std::exchange(asked, true)) TRY(client_.call(&Api::Remove, request));
    if (platform::monotonic_time() > deadline)
      return fail(fmt::format("a node has not removed {}", kName), "it does so once it can; see `sparkd status`");
  }
  return {};
}

bool TestWorkload::interrupted() {
  if (platform::poll_termination(0ms)) interrupted_ = true;
  return interrupted_;
}

v1::RunRequest TestWorkload::request_on(const core::Strings& nodes) const {
  v1::RunRequest request = loaded_.request;
  request.mutable_bundle()->mutable_options()->mutable_nodes()->Assign(nodes.begin(), nodes.end());
  return request;
}

Result<v1::WorkloadStatus> TestWorkload::await(const std::function<bool(const v1::WorkloadStatus&)>& done,
                                               std::chrono::seconds limit) {
  StartProgress progress(kName);
  v1::WorkloadStatus workload;
  const auto deadline = platform::monotonic_time() + limit;
  const Result<> watched = client_.watch([&](const v1::ClusterStatus& status) {
    workload = find_workload(status, kName);
    if (workload.groups().empty() || done(workload) || interrupted()) return false;
    progress.show(client_, workload.groups(0));
    return platform::monotonic_time() < deadline;
  });
  if (interrupted()) return fail("it was interrupted", "run the self-test again");
  TRY(Result<>(watched));
  if (workload.groups().empty()) return fail("another command has removed it", "run the self-test again");
  if (done(workload)) return workload;
  return fail(fmt::format("it is {} after {} s. {}", core::name_of(workload.phase()), limit.count(), workload.reason()),
              "see `sparkd events`");
}

}  // namespace sparkd::cli
