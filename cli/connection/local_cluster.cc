#include "cli/connection/local_cluster.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>

#include "cli/output/terminal.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using platform::Fd;

Path folder_of(const std::string& role) {
  return platform::local_cluster_folder() / role;
}
Path log_of(const std::string& role) {
  return platform::local_cluster_folder() / (role + ".log");
}

Fd open_process(std::optional<pid_t> pid) {
  const auto info = pid ? platform::process_info(*pid) : std::nullopt;
  return info ? platform::open_process(info->pid, info->start_ticks) : Fd();
}

Result<> end_daemon(const std::string& role) {
  const Fd process = open_process(platform::lock_holder(folder_of(role)));
  if (!process) return {};
  platform::signal_process(process, SIGTERM);
  if (platform::wait_readable(process.get(), {}, 30s) == platform::Wake::kReadable) return {};
  return fail(fmt::format("the {} does not end", role), "read its log", log_of(role));
}

Result<> start_daemon(const std::string& role, const core::Strings& options, const std::string& token,
                      const std::function<bool()>& ready) {
  const Fd log(::open(log_of(role).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!log) return platform::system_failure("write the file", log_of(role).native());
  std::error_code ignored;
  platform::Spawn request{std::filesystem::read_symlink(platform::kOwnProgram, ignored),
                          {"sparkd", role, "--state-dir", folder_of(role)},
                          platform::environment()};
  request.arguments.insert(request.arguments.end(), options.begin(), options.end());
  request.environment.insert(request.environment.begin(), "SPARKD_JOIN=" + token);  // Any user can read arguments.
  request.output = log.get();
  request.detach = true;
  const Fd process = open_process(TRY(platform::spawn(request)));
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (process && std::chrono::steady_clock::now() < deadline) {
    if (ready()) return {};
    if (platform::wait_readable(process.get(), {}, 10ms) == platform::Wake::kReadable) break;
  }
  Failure failure = fail(fmt::format("the one-node cluster's {} did not start", role),
                         "mend what its log says, and try again", log_of(role));
  failure.value().output = core::split(core::trim(platform::read_file(log_of(role)).value_or("")), '\n');
  return failure;
}

}  // namespace

Path local_cluster_socket() {
  return folder_of("controller") / platform::kSocketFile;
}

Result<Client> start_local_cluster() {
  const Path folder = platform::local_cluster_folder();
  TRY(platform::make_folder(folder, 0711));
  // Two commands at once must start one cluster.
  const Fd turn(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!turn || ::flock(turn.get(), LOCK_EX) != 0) return platform::system_failure("lock the folder", folder.native());

  if (!Client::connect(local_cluster_socket())) {
    note(
        fmt::format("Starting a one-node cluster on this machine, in {}. `sparkd shutdown` ends it.", folder.native()));
    TRY(end_daemon("agent"));  // The controller's port is about to change.
    TRY(start_daemon("controller", {"--listen", "127.0.0.1:0"}, "",
                     [] { return Client::connect(local_cluster_socket()).has_value(); }));
  }
  Client client = TRY(Client::connect(local_cluster_socket()));
  if (!platform::lock_holder(folder_of("agent"))) {
    v1::TokenRequest request;
    request.set_ttl_seconds(60);
    request.set_uses(1);
    const std::string token = TRY(client.create_token(request)).token();
    TRY(start_daemon("agent", {"--address", "127.0.0.1"}, token, [&] {
      const v1::ClusterStatus status = client.status().value_or(v1::ClusterStatus());
      return std::ranges::any_of(status.nodes(), &v1::NodeStatus::online);
    }));
  }
  return client;
}

Result<> end_local_cluster() {
  TRY(end_daemon("agent"));
  return end_daemon("controller");
}

}  // namespace sparkd::cli
