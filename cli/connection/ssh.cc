#include "cli/connection/ssh.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include <re2/re2.h>

#include "core/text/text.h"
#include "platform/net.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

using platform::Fd;

// The greeting marks where the remote shell's own start-up messages end.
constexpr std::string_view kGreeting = "\nsparkd-stdio 1\n";

bool await_greeting(int socket) {
  constexpr size_t kMaxNoiseBytes = 65536;
  std::string received;
  for (char byte = 0;
       !received.ends_with(kGreeting) && received.size() < kMaxNoiseBytes && ::read(socket, &byte, 1) == 1;)
    received += byte;
  return received.ends_with(kGreeting);
}

void copy(int from, int to, const std::stop_token& stop) {
  while (const auto data = platform::read_some(from, stop)) {
    if (!platform::write_all(to, *data)) return;
  }
}

}  // namespace

bool is_ssh_destination(const std::string& text) {
  static const RE2 destination(R"((?:\w[\w.-]*@)?\w[\w.-]*)");
  return RE2::FullMatch(text, destination);
}

Result<Fd> dial_over_ssh(const std::string& address) {
  static const RE2 form(R"(ssh://([^:/]+)(?::(\d{1,5}))?/?)");
  std::string destination;
  std::string port;
  if (!RE2::FullMatch(address, form, &destination, &port) || !is_ssh_destination(destination))
    return bad_input(fmt::format("`{}` is not an address of a head", address), "write it as ssh://[USER@]HOST[:PORT]",
                     "SPARKD_HOST");
  std::array<int, 2> ends{};
  const Fd errors(::memfd_create("errors", MFD_CLOEXEC));
  if (!errors || ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return platform::system_failure("make a socket");
  Fd ours(ends[0]);
  platform::Spawn ssh =
      platform::from_path({"ssh", "-T", "-o", "ConnectTimeout=15", "-o", "ServerAliveInterval=10"}, ends[1], ends[1]);
  ssh.errors = errors.get();
  if (!port.empty()) ssh.arguments.insert(ssh.arguments.end(), {"-p", port});
  ssh.arguments.insert(ssh.arguments.end(), {"--", destination, "sparkd", "dial-stdio"});
  const Result<pid_t> child = platform::spawn(ssh);
  ::close(ends[1]);
  TRY(child);
  if (await_greeting(ours.get())) return ours;
  ours = Fd();
  ::waitpid(*child, nullptr, 0);
  Failure failure = unavailable("cannot reach a controller over SSH",
                                fmt::format("make `ssh {} sparkd status` work", destination), address);
  failure.value().output = core::split(core::trim(platform::read_from_start(errors)), '\n');
  return failure;
}

Result<> serve_stdio(const std::string& socket) {
  const platform::SocketName name = TRY(platform::short_socket_name(socket));
  const Fd controller = TRY(platform::connect_unix(name.path));
  TRY(platform::write_all(STDOUT_FILENO, kGreeting));
  const std::jthread inward([&](const std::stop_token& stop) {
    copy(STDIN_FILENO, controller.get(), stop);
    ::shutdown(controller.get(), SHUT_RDWR);
  });
  copy(controller.get(), STDOUT_FILENO, {});
  return {};
}

}  // namespace sparkd::cli
