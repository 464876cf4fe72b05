// The first process of every rank: it runs the steps, waits for the release, and becomes the engine. protocol.h says
// how the agent drives it. It runs inside any image, so it is linked statically and uses no code of the project.
#include <sys/resource.h>

#include <algorithm>

#include "agent/payload/entry/control.h"
#include "agent/payload/entry/environment.h"
#include "agent/payload/entry/process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

// NCCL and busy servers need far more than the usual 1024 descriptors.
void raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, rlim_t{1} << 20U);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int run_rank() {
  if (was_started_before())
    throw std::runtime_error(
        "this rank was started again from outside, and cannot rejoin the others; use sparkd restart");
  // An image for another architecture must fail now, before the deployment that it replaces is stopped.
  if (const int status = run_child([] { exec_script(":"); }); status != 0) return status;
  report(kStarted);
  await_hold_lifted();

  raise_descriptor_limit();
  export_variables(read_list(kEnvFile));
  if (const int status = run_steps(); status != 0) return status;
  inspect_engine();
  report(kPrepared);

  const Strings release = await_release();
  report(kReleased);
  export_variables(release);
  guard_hub_token();
  schedule_post_steps(release);
  switch_user();
  exec_engine(release);
}

int run(const Strings& arguments) {
  if (arguments == Strings{kCheckHubVerb}) return check_hub_endpoint() ? 0 : 1;
  if (arguments.size() == 2 && arguments[0] == kStacksVerb) {
    print_stacks(std::stoi(arguments[1]));
    return 0;
  }
  if (arguments.size() > 2 && arguments[0] == kMpiStartVerb) {
    start_mpi_daemon({arguments.begin() + 1, arguments.end()});
    return 0;
  }
  (void)shell();  // The first call notes the image's $PATH.
  if (arguments.size() == 2 && arguments[0] == kMpiWaitVerb) return run_mpi_daemon(arguments[1]);
  set_variable("PWD", std::filesystem::current_path());
  if (std::filesystem::is_directory(control_path(kOutputFolder)))
    set_variable("SPARKD_OUTPUT", control_path(kOutputFolder));
  if (!arguments.empty() && arguments[0] == kExecVerb) exec_beside_rank({arguments.begin() + 1, arguments.end()});
  return run_rank();
}

}  // namespace
}  // namespace entry

int main(int argc, char** argv) {
  try {
    return entry::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    entry::say(error.what());
    return 1;
  }
}
