#include "cli/connection/local_cluster.h"

#include <algorithm>

#include "cli/connection/background.h"
#include "cli/output/terminal.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using platform::Fd;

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

Path local_cluster_socket() {
  return folder_of("controller") / platform::kSocketFile;
}

Result<Client> start_local_cluster() {
  const Path folder = platform::local_cluster_folder();
  TRY(platform::make_folder(folder, 0711));
  // Two commands at once must start one cluster.
  const Fd turn = TRY(platform::await_folder_lock(folder));

  if (!Client::connect(local_cluster_socket())) {
    note(
        fmt::format("Starting a one-node cluster on this machine, in {}. `sparkd shutdown` ends it.", folder.native()));
    TRY(end_daemon(folder_of("agent")));  // The controller's port is about to change.
    TRY(start_daemon("controller", {"--listen", "127.0.0.1:0"}, "",
                     [] { return Client::connect(local_cluster_socket()).has_value(); }));
  }
  Client client = TRY(Client::connect(local_cluster_socket()));
  if (!platform::lock_holder(folder_of("agent"))) {
    v1::TokenRequest request;
    request.set_ttl_seconds(60);
    request.set_uses(1);
    const std::string token = TRY(client.call(&Api::CreateToken, request)).token();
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
