#include "agent/calls/rank_calls.h"

#include <thread>

#include "agent/rank/logs.h"
#include "platform/archive.h"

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

// Escapes the text to ASCII, since Docker's JSON holds only UTF-8.
std::string escaped(const std::string& text) {
  std::string result;
  for (const char byte : text)
    result += byte == '\\' || byte > '~' ? fmt::format("\\x{:02x}", int{byte}) : std::string(1, byte);
  return result;
}

// payload/entry/protocol.h describes the arguments and variables.
ExecRequest request_for(const v1::Call::Exec& exec) {
  ExecRequest request{{entry::kExecVerb}};
  for (const std::string& word : exec.command()) request.arguments.push_back(escaped(word));
  for (const v1::Variable& it : exec.env())
    request.environment.push_back(
        fmt::format("{}{}={}", entry::kExecFieldPrefix, request.environment.size(), escaped(field_of(it))));
  if (!exec.has_terminal()) return request;
  request.terminal = exec.terminal();
  request.environment.push_back("TERM=" + (exec.terminal_type().empty() ? "xterm" : exec.terminal_type()));
  request.environment.push_back(
      fmt::format("{}={} {}", entry::kTerminalSizeVariable, exec.terminal().rows(), exec.terminal().columns()));
  return request;
}

// Runs the call's command in the rank, with the user's input, and replies with its output and then its status.
Result<> serve_exec(Executor& executor, const RankInstance& instance, const v1::Call& call,
                    ControllerClient& controller, const ControllerClient::Reply& reply, const std::stop_token& stop) {
  TRY(instance.control_dir().ensure_entrypoint());
  const std::unique_ptr<ExecSession> session = TRY(executor.exec(instance, request_for(call.exec())));
  const std::jthread input_reader([&](const std::stop_token& ended) {
    controller.read_input(call, [&](const v1::ExecInput& input) { session->write_input(input, ended); }, ended);
  });
  const auto send = [&](std::string_view data, bool standard_error) {
    v1::CallReply message;
    message.mutable_output()->set_data(std::string(data));
    message.mutable_output()->set_standard_error(standard_error);
    return reply(message);
  };
  v1::CallReply last;
  last.mutable_output()->set_status(TRY(session->stream_output(send, stop)));
  reply(last);
  return {};
}

// Sends the output folder of a job's ended rank as a tar archive, unless it is empty.
Result<> send_outputs(const RankInstance& instance, const ControllerClient::Reply& reply) {
  const Path folder = instance.control_dir().output_folder();
  if (instance.control_dir().attempt() != instance.attempt || platform::list_folder(folder).empty()) return {};
  v1::CallReply message;
  std::string& data = *message.mutable_output()->mutable_data();
  bool wanted = true;
  const auto add = [&](std::string_view piece) {
    if (data.size() >= platform::kMiB) {
      wanted = wanted && reply(message);
      data.clear();
    }
    data += piece;
  };
  const Result<> packed =
      platform::read_tree(folder).and_then([&](const platform::Tree& tree) { return platform::pack_into(tree, add); });
  if (!packed)
    return fail(packed.error().cause,
                "copy them from there before you remove the job; for large results, mount a folder with -v", folder);
  if (wanted) reply(message);
  return {};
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
