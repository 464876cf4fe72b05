#pragma once

#include "agent/rank/failure_logs.h"
#include "agent/rpc/controller_client.h"
#include "agent/runtime/runtime.h"

// Answers the calls about one rank (its log, a command in it, its outputs), each on the call's own thread.
namespace sparkd::agent {

struct RankAccess {
  using Found = std::optional<std::pair<RankInstance, v1::RankReport::Phase>>;

  std::function<Found(const std::string& group, const std::string& attempt)> find;
  const Runtime& runtime;
  const FailureLogs& failure_logs;
  ControllerClient& controller;
};

inline bool is_rank_call(const v1::Call& call) {
  return call.has_logs() || call.has_exec() || call.has_outputs();
}
Result<> answer_rank_call(const v1::Call& call, const RankAccess& ranks, const ControllerClient::Reply& reply,
                          const std::stop_token& stop);

}  // namespace sparkd::agent
