// `exec` enters a rank that runs, and `shell` one that is made for the purpose.
#include "cli/connection/attach.h"
#include "cli/progress/trial.h"
#include "cli/sources/recipe_options.h"
#include "cli/verbs/verbs.h"
#include "core/engine/launch_builder.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

struct TerminalOptions : Options {
  Number rank = number("--rank", "N", {0, core::kMaxRanks}, "The rank to enter (default: 0)");
  Flag no_tty = flag("--no-tty,-T", "Use pipes, even at a terminal");
};

struct ExecOptions : Options {
  Text name = deployment_name();
  TerminalOptions terminal = include<TerminalOptions>();
};

struct ShellOptions : RecipeOptions {
  TerminalOptions terminal = include<TerminalOptions>();
};

Result<> exec(const ExecOptions& options) {
  block_resize_signal();
  const uint32_t rank = options.terminal.rank.value_or(0);
  return attach(TRY(find_controller()), options.name, rank, options.rest, options.terminal.no_tty);
}

Result<> shell(const ShellOptions& options) {
  block_resize_signal();
  const uint32_t rank = options.terminal.rank.value_or(0);
  if (options.recipe.empty() && !options.image && !options.launch_script) return no_recipe_given();
  const LoadedBundle loaded = TRY(load_for_command(options, false));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(loaded.blobs));
  return with_trial(client, loaded, rank, [&](const v1::WorkloadStatus& trial) {
    if (const v1::RankStatus& status = trial.groups(0).ranks(0); status.has_step_error()) {
      Error error = core::to_error(status.step_error());
      error.remedy = "look around; the later mods have not run, and each mod's files are in $SPARKD_MODS";
      warn(describe(error));
    }
    return attach(client, trial.name(), rank, options.rest, options.terminal.no_tty);
  });
}

}  // namespace

Verb exec_verb() {
  return {"exec", "Run a shell or a command inside a rank, on whichever node it is", exec,
          "What follows -- is the command. It has the engine's variables, and its exit status is sparkd's.",
          Rest::kCommand};
}

Verb shell_verb() {
  return {"shell", "Open a recipe's image, with its mounts, variables and mods but no engine", shell,
          "It opens even if a mod fails, and is removed when you leave. What follows -- is a command to run in it.",
          Rest::kEngineFlags};
}

}  // namespace sparkd::cli
