// `exec` enters a rank that runs, and `shell` one that is made for the purpose.
#include "cli/attach.h"
#include "cli/connection/find.h"
#include "cli/consent.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_options.h"
#include "cli/trial.h"
#include "cli/verbs/verbs.h"
#include "core/engine/launch_builder.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

Result<uint32_t> chosen_rank(const Arguments& arguments) {
  return TRY(arguments.number("--rank", 0, core::kMostRanks)).value_or(0);
}

Result<> exec(const Arguments& arguments) {
  hold_resize_signal();
  const uint32_t rank = TRY(chosen_rank(arguments));
  return attach(TRY(find_controller()), arguments.text("NAME"), rank, arguments.rest, arguments.has("--no-tty"));
}

Result<> shell(const Arguments& arguments) {
  hold_resize_signal();
  const uint32_t rank = TRY(chosen_rank(arguments));
  // What follows `--` is not the engine's. With no recipe, any command stands in for it.
  Arguments launch = arguments;
  launch.rest = arguments.text("RECIPE").empty() && arguments.has("--image") ? core::Strings{"bash"} : core::Strings();
  const Gathered gathered = TRY(gather(launch, true));
  TRY(get_consent(gathered, arguments.has("--trust")));
  std::ranges::for_each(gathered.warnings, warn);
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(gathered.blobs));
  return with_trial(client, gathered, rank, [&](const v1::WorkloadStatus& trial) {
    if (const v1::RankStatus& status = trial.groups(0).ranks(0); status.has_setback()) {
      Error error = core::to_error(status.setback());
      error.remedy = "look around; the later mods have not run, and each mod's files are in $SPARKD_MODS";
      warn(describe(error));
    }
    return attach(client, trial.name(), rank, arguments.rest, arguments.has("--no-tty"));
  });
}

std::vector<Parameter> with_terminal_options(std::vector<Parameter> parameters) {
  parameters.push_back({"--rank", "N", "The rank to enter (default: 0)"});
  parameters.push_back({"--no-tty,-T", "", "Use pipes, even at a terminal"});
  return parameters;
}

}  // namespace

Verb exec_verb() {
  Verb verb{"exec", "Run a shell or a command inside a rank, on whichever node it is",
            with_terminal_options({deployment_name()}), exec};
  verb.footer = "What follows -- is the command. It has the engine's variables, and its exit status is sparkd's.";
  verb.takes_command = true;
  return verb;
}

Verb shell_verb() {
  Verb verb{"shell", "Open a recipe's image, with its mounts, variables and mods but no engine",
            with_terminal_options(recipe_parameters()), shell};
  verb.footer =
      "It opens even if a mod fails, and is removed when you leave. What follows -- is a command to run in it.";
  verb.takes_rest = true;
  return verb;
}

}  // namespace sparkd::cli
