// `controller` and `agent`, which run the two daemons in the foreground.
#include "cli/verbs/roles.h"

#include "cli/verbs/verbs.h"
#include "platform/state_folders.h"

namespace sparkd::cli {

DaemonOptions::DaemonOptions(const char* role)
    : default_folder(platform::default_state_folder(role)),
      state_dir(option("--state-dir", "DIR",
                       fmt::format("Where its state is kept (default: {})", default_folder.native()).c_str())) {}

Path DaemonOptions::state_folder() const {
  std::error_code ignored;
  return std::filesystem::absolute(state_dir.value_or(default_folder), ignored).lexically_normal();
}

Verb controller_verb(const Roles& roles) {
  return {"controller", "Run the controller, on the head node", roles.run_controller,
          "Runs in the foreground. Clients use DIR/sparkd.sock. Ending it leaves engines running."};
}

Verb agent_verb(const Roles& roles) {
  return {"agent", "Run a node's agent, on every node that serves", roles.run_agent,
          "Runs in the foreground, and honours DOCKER_HOST and HF_HOME. Ending it leaves engines running."};
}

}  // namespace sparkd::cli
