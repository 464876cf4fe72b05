#include "agent/rank/engine_flags.h"

#include <set>
#include <thread>

#include "agent/runtime/question.h"

namespace sparkd::agent {

std::string ask_for_flags(Executor& executor, const RankInstance& instance, const std::stop_token& stop) {
  constexpr size_t kMaxAnswerBytes = size_t{256} * 1024;
  if (core::has(instance.control_dir().progress().unmet_needs, kHelpNeed)) return "";
  ExecRequest request{command_for_flags(instance.spec)};
  request.arguments.insert(request.arguments.begin(), entry::kExecVerb);
  const Result<std::unique_ptr<ExecSession>> session = executor.exec(instance, request);
  if (!session) return "";

  std::stop_source ended;
  const std::stop_callback forward(stop, [&] { ended.request_stop(); });
  const std::jthread timer([&](const std::stop_token& answered) {
    if (platform::pause(answered, std::chrono::minutes(2))) ended.request_stop();
  });
  std::string output;
  const auto collect = [&](std::string_view data, bool standard_error) {
    if (!standard_error) output += data;
    return output.size() <= kMaxAnswerBytes;
  };
  if ((*session)->stream_output(collect, ended.get_token()).value_or(1) != 0) return "";
  std::set<std::string> flags;
  for (const std::string& line : core::split(output, '\n')) {
    if (line.starts_with('-')) flags.insert(core::printable(line));
  }
  return core::join({flags.begin(), flags.end()}, " ");
}

}  // namespace sparkd::agent
