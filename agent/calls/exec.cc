#include "agent/calls/exec.h"

#include <thread>

namespace sparkd::agent {
namespace {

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

}  // namespace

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

}  // namespace sparkd::agent
