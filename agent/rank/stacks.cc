#include "agent/rank/stacks.h"

#include <unistd.h>

#include <thread>

#include "agent/runtime/local/local_exec.h"
#include "core/diagnosis/stacks.h"

namespace sparkd::agent {
namespace {

// The reader is a process of its own, since a read of memory blocks while a driver holds that memory's lock.
Result<std::unique_ptr<ExecSession>> start_reader(Executor& executor, const RankInstance& instance) {
  // An agent that is not root can read a container's processes only through Docker.
  if (::geteuid() != 0 && instance.spec.sandbox().executor() != v1::LOCAL)
    return executor.exec(instance, {.arguments = {entry::kStacksVerb, "1"}, .privileged = true});
  const pid_t root = TRY(executor.root_process(instance));
  if (root == 0) return not_running();
  return exec_beside(
      {}, "", {instance.control_dir().entrypoint(), {entry::kProgramFile, entry::kStacksVerb, std::to_string(root)}},
      std::nullopt);
}

}  // namespace

std::vector<v1::Stack> read_stacks(Executor& executor, const RankInstance& instance, const std::stop_token& stop) {
  const Result<std::unique_ptr<ExecSession>> reader = start_reader(executor, instance);
  if (!reader) return {};
  std::stop_source enough;
  const std::stop_callback on_stop(stop, [&] { enough.request_stop(); });
  const std::jthread timer([&](const std::stop_token& done) {
    if (platform::pause(done, std::chrono::seconds(3))) enough.request_stop();
  });
  std::string output;
  const auto collect = [&](std::string_view data, bool standard_error) {
    return standard_error || (output += data).size() < 4 * platform::kMiB;
  };
  (void)(*reader)->stream_output(collect, enough.get_token());
  return core::choose_stacks(output);
}

}  // namespace sparkd::agent
