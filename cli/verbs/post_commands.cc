#include "cli/verbs/post_commands.h"

#include <unistd.h>

#include "cli/output/terminal.h"
#include "core/plan/hooks.h"
#include "platform/process.h"

namespace sparkd::cli {

Result<> run_post_commands(const core::Resolved& resolved, const v1::WorkloadStatus& workload, bool keep_output_clean) {
  const core::HookSite site{workload.name(), workload.groups(0).id(), workload.endpoint()};
  for (const v1::Step& hook : resolved.client_hooks) {
    core::Strings words;
    for (const v1::Variable& variable : core::hook_variables(resolved.launch, site))
      words.push_back(variable.name() + "=" + variable.value());
    words.insert(words.end(), {"timeout", "--foreground", "-k", "5", std::to_string(hook.timeout_s()), "bash", "-c",
                               core::finish_hook(hook, resolved.launch, site).text()});
    note("Running " + hook.name());
    const int status = TRY(platform::run_program(words, keep_output_clean ? STDERR_FILENO : STDOUT_FILENO));
    if (status == 0) continue;
    const bool late = status == platform::kTimedOut && hook.timeout_s() > 0;
    return fail(hook.name() + (late ? fmt::format(" did not end within {} s", hook.timeout_s())
                                    : fmt::format(" exited with status {}", status)),
                fmt::format("mend it in the recipe. The engine still serves at {}", workload.endpoint()),
                "this machine");
  }
  return {};
}

}  // namespace sparkd::cli
