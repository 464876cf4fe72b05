// Takes the place of SSH for Open MPI. mpirun starts one daemon on each other node, through an agent of our choice.
// That agent hands the daemon's command line to the rank that waits there, which accepts one, and only with the
// attempt's token.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "agent/payload/entry/process.h"
#include "agent/payload/entry/protocol.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

constexpr char kAccepted = '+';

sockaddr_in address_of(const std::string& host) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(std::stoi(required_variable(kMpiPortVariable)))};
  if (::inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1)
    throw std::runtime_error("mpirun names the host `" + host + "`; leave its hosts out, since sparkd gives them");
  return address;
}

File as_file(int socket) {
  return {::fdopen(socket, "r"), std::fclose};
}

// Takes the same time wherever the texts differ.
bool is_same_secret(const std::string& given, const std::string& secret) {
  unsigned differences = given.size() == secret.size() ? 0 : 1;
  for (size_t at = 0; at < std::min(given.size(), secret.size()); ++at)
    differences |= static_cast<unsigned>(given[at]) ^ static_cast<unsigned>(secret[at]);
  return differences == 0;
}

std::optional<std::string> take_command(int socket, const std::string& token) {
  const File caller = as_file(socket);
  const timeval patience{.tv_sec = 2};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  std::string given(token.size(), '\0');
  if (!caller || ::recv(socket, given.data(), given.size(), MSG_WAITALL) <= 0 || !is_same_secret(given, token))
    return std::nullopt;
  std::optional<std::string> command = read_field(caller, '\0');
  return command && ::send(socket, &kAccepted, 1, MSG_NOSIGNAL) == 1 ? command : std::nullopt;
}

}  // namespace

int run_mpi_daemon(const std::string& own_address) {
  const std::string token = required_variable(kMpiTokenVariable);
  const sockaddr_in address = address_of(own_address);
  const int listener = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  ::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  check(
      ::bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 && ::listen(listener, 16) == 0,
      "listen on " + own_address);
  say("waiting for mpirun on the first rank", stdout);
  while (true) {
    const int caller = ::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    check(caller >= 0 || errno == ECONNABORTED || errno == EINTR, "accept a connection");
    const std::optional<std::string> command = caller >= 0 ? take_command(caller, token) : std::nullopt;
    if (!command) continue;
    ::unsetenv(kMpiTokenVariable);
    say("starting Open MPI's daemon; the first rank's log has this rank's output", stdout);
    ::close(listener);
    const int status = run_child([&] { exec_script(*command); });
    // mpirun ends too, and its rank has the log that says why. That end must be seen first.
    std::this_thread::sleep_for(std::chrono::seconds(30));
    return status;
  }
}

void start_mpi_daemon(const Strings& words) {
  constexpr int kMaxTries = 3000;
  const sockaddr_in address = address_of(words.at(0));
  std::string message = required_variable(kMpiTokenVariable);
  for (size_t at = 1; at < words.size(); ++at) message += words[at] + " ";
  message += '\0';
  for (int tries = 1;; ++tries, ::usleep(100'000)) {
    const File peer = as_file(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    check(peer != nullptr, "open a socket");
    if (::connect(::fileno(peer.get()), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      check(errno == ECONNREFUSED && tries < kMaxTries, "reach the rank on " + words[0]);
      continue;
    }
    ::send(::fileno(peer.get()), message.data(), message.size(), MSG_NOSIGNAL);
    if (std::fgetc(peer.get()) == kAccepted) return;
    throw std::runtime_error("the rank on " + words[0] + " has not accepted Open MPI's daemon");
  }
}

}  // namespace entry
