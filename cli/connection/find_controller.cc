#include "cli/connection/find_controller.h"

#include "cli/connection/background.h"
#include "cli/output/terminal.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

Path folder_of(const std::string& role) {
  return platform::local_cluster_folder() / role;
}
Path log_of(const std::string& role) {
  return platform::local_cluster_folder() / (role + ".log");
}

Result<> start_daemon(const std::string& role, const core::Strings& options, const std::string& token,
                      const std::function<bool()>& ready) {
  BackgroundDaemon daemon{role, folder_of(role), log_of(role), options, platform::environment()};
  daemon.environment.insert(daemon.environment.begin(), "SPARKD_JOIN=" + token);  // Any user can read arguments.
  return start_in_background(daemon, ready);
}

}  // namespace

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

Path local_cluster_socket() {
  return folder_of("controller") / platform::kSocketFile;
}

Result<Client> start_local_cluster() {
  const Path folder = platform::local_cluster_folder();
  TRY(platform::make_folder(folder, 0711));
  // Two commands at once must start one cluster.
  const platform::Fd turn = TRY(platform::await_folder_lock(folder));

  if (!Client::connect(local_cluster_socket())) {
    note(
        fmt::format("Starting a one-node cluster on this machine, in {}. `sparkd shutdown` ends it.", folder.native()));
    TRY(end_daemon(folder_of("agent")));  // The controller's port is about to change.
    TRY(start_daemon("controller", {"--listen", "127.0.0.1:0"}, "",
                     [] { return Client::connect(local_cluster_socket()).has_value(); }));
  }
  Client client = TRY(Client::connect(local_cluster_socket()));
  if (!platform::lock_holder(folder_of("agent"))) {
    const std::string token = TRY(client.create_token(1, 60)).token();
    TRY(start_daemon("agent", {"--address", "127.0.0.1"}, token, [&] {
      const v1::ClusterStatus status = client.status().value_or(v1::ClusterStatus());
      return std::ranges::any_of(status.nodes(), &v1::NodeStatus::online);
    }));
  }
  return client;
}

Result<> end_local_cluster() {
  TRY(end_daemon(folder_of("agent")));
  return end_daemon(folder_of("controller"));
}

}  // namespace sparkd::cli
