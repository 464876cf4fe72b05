#include "cli/connection/find_controller.h"

#include "cli/connection/local_cluster.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {

Result<Client> find_controller(LocalCluster local) {
  if (const auto socket = platform::environment_variable("SPARKD_SOCKET")) return Client::connect(*socket);
  if (const auto host = platform::environment_variable("SPARKD_HOST")) return Client::connect_over_ssh(*host);

  std::optional<Error> obstacle;
  for (const Path& folder : platform::known_state_folders("controller")) {
    if (!platform::is_folder(folder)) continue;
    Result<Client> client = Client::connect(folder / platform::kSocketFile);
    if (client) return client;
    if (!obstacle) obstacle = client.error();
  }
  for (const Path& folder : platform::known_state_folders("agent")) {
    const std::string head = platform::read_attribute(folder / platform::kHeadFile);
    if (head.empty() || obstacle) continue;
    obstacle = fail(fmt::format("this machine is a node of the cluster whose head is {}", head),
                    fmt::format("run the command on {}", head), folder)
                   .value();
  }

  Result<Client> running = Client::connect(local_cluster_socket());
  if (running && local == LocalCluster::kLeave) return running;
  if (!running && obstacle) return Failure(*obstacle);
  const bool ran_before = platform::is_folder(platform::local_cluster_folder());
  if (local == LocalCluster::kCreate || (local == LocalCluster::kResume && ran_before)) return start_local_cluster();
  if (ran_before)
    return unavailable("this machine's one-node cluster is not running",
                       "`sparkd run RECIPE` or `sparkd start NAME` starts it again");
  return unavailable(
      "there is no controller on this machine",
      "`sparkd run RECIPE` starts a one-node cluster and `sudo sparkd init` a larger one; or set SPARKD_HOST");
}

}  // namespace sparkd::cli
