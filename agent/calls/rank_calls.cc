#include "agent/calls/rank_calls.h"

#include "agent/calls/exec.h"
#include "agent/calls/outputs.h"
#include "agent/rank/logs.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Result<> send_logs(const v1::Call::Logs& request, const RankAccess& ranks, const ControllerClient::Reply& reply,
                   const std::stop_token& stop) {
  const LogSink sink = [&](LogLines lines) {
    v1::CallReply message;
    for (v1::LogLine& line : lines) *message.add_lines() = std::move(line);
    return message.lines().empty() || reply(message);
  };
  if (request.kept()) {
    LogLines lines = TRY(ranks.failure_logs.read(request.attempt()));
    if (request.has_tail() && request.tail() < lines.size()) lines.erase(lines.begin(), lines.end() - request.tail());
    sink(std::move(lines));
    return {};
  }
  RankAccess::Found rank = ranks.find(request.group(), request.attempt());
  while (rank && rank->second == v1::RankReport::ACCEPTED && request.follow() && platform::pause(stop, 100ms))
    rank = ranks.find(request.group(), request.attempt());
  if (!rank || rank->second == v1::RankReport::ACCEPTED || rank->first.control_dir().attempt() != request.attempt())
    return {};
  const LogQuery query{request.follow(), request.has_tail() ? std::optional(request.tail()) : std::nullopt};
  return read_log(ranks.runtime.executor(rank->first.spec), rank->first, query, sink, stop);
}

}  // namespace

Result<> answer_rank_call(const v1::Call& call, const RankAccess& ranks, const ControllerClient::Reply& reply,
                          const std::stop_token& stop) {
  if (call.has_logs()) return send_logs(call.logs(), ranks, reply, stop);
  if (call.has_exec()) {
    const RankAccess::Found rank = ranks.find(call.exec().group(), call.exec().attempt());
    if (!rank || rank->second == v1::RankReport::ACCEPTED) return not_running();
    return serve_exec(ranks.runtime.executor(rank->first.spec), rank->first, call, ranks.controller, reply, stop);
  }
  const RankAccess::Found rank = ranks.find(call.outputs().group(), call.outputs().attempt());
  if (!rank || rank->second != v1::RankReport::ENDED) return fail("the node no longer has the job", "run it again");
  return send_outputs(rank->first, reply);
}

}  // namespace sparkd::agent
