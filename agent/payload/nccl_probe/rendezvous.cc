#include "agent/payload/nccl_probe/rendezvous.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace nccl_probe {
namespace {

int milliseconds_until(double deadline) {
  return static_cast<int>(std::max(0.0, deadline - now_seconds()) * 1000);
}

void set_timeout(int socket, time_t seconds) {
  const timeval limit{.tv_sec = seconds};
  ::setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

template <typename Message>
bool send_to(int socket, const Message& message) {
  return ::send(socket, &message, sizeof message, MSG_NOSIGNAL) == sizeof message;
}

template <typename Message>
bool receive_from(int socket, Message& message) {
  return ::recv(socket, &message, sizeof message, MSG_WAITALL) == sizeof message;
}

}  // namespace

Outcome Rendezvous::open(double deadline) {
  if (own_.ranks == 1) return {};
  return own_.rank == 0 ? accept_ranks(deadline) : join(deadline);
}

Outcome Rendezvous::accept_ranks(double deadline) {
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  ::setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (::bind(listener, reinterpret_cast<const sockaddr*>(&own_.host), sizeof own_.host) != 0 ||
      ::listen(listener, kMaxRanks) != 0)
    return outcome(Verdict::kCannotRun, "cannot listen on port %d: %s", ntohs(own_.host.sin_port),
                   std::strerror(errno));
  int missing = 1;
  for (pollfd waiting{listener, POLLIN};
       missing < own_.ranks && now_seconds() < deadline && ::poll(&waiting, 1, milliseconds_until(deadline)) > 0;) {
    const int peer = ::accept(listener, nullptr, nullptr);
    set_timeout(peer, 2);
    Hello theirs;
    if (receive_from(peer, theirs) && theirs.tag == own_.tag && theirs.rank > 0 && theirs.rank < own_.ranks &&
        peers_[theirs.rank] == 0) {
      peers_[theirs.rank] = peer;
    } else {
      ::close(peer);
    }
    while (missing < own_.ranks && peers_[missing] != 0) ++missing;
  }
  ::close(listener);
  if (missing == own_.ranks) return {};
  const Outcome alone = outcome(Verdict::kCannotRun, "rank %d has not come to the meeting", missing);
  send_to_all(alone);
  return alone;
}

// A refusal shows that rank 0's node is reachable, and only its probe is missing. Silence counts against the network.
Outcome Rendezvous::join(double deadline) {
  int error = ETIMEDOUT;
  do {
    const int peer = ::socket(AF_INET, SOCK_STREAM, 0);
    set_timeout(peer, 2);
    if (::connect(peer, reinterpret_cast<const sockaddr*>(&own_.host), sizeof own_.host) == 0 && send_to(peer, own_)) {
      peers_[0] = peer;
      return {};
    }
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    ::close(peer);
    ::poll(nullptr, 0, 20);
  } while (now_seconds() < deadline);
  if (error == ECONNREFUSED) return outcome(Verdict::kCannotRun, "rank %d has not come to the meeting", 0);
  return outcome(Verdict::kFailed, "rank %d cannot reach rank 0 at %s:%d: %s", own_.rank,
                 ::inet_ntoa(own_.host.sin_addr), ntohs(own_.host.sin_port), std::strerror(error));
}

Outcome Rendezvous::attributed_to(int rank, const Outcome& bare) const {
  if (own_.ranks == 1 || bare.passed()) return bare;
  return outcome(bare.verdict, "rank %d: %.380s", rank, bare.text.data());
}

void Rendezvous::send_to_all(const Outcome& sent) const {
  for (const int peer : peers_) {
    if (peer != 0) send_to(peer, sent);
  }
}

Outcome Rendezvous::tell(const Outcome& own) const {
  const Outcome told = attributed_to(own_.rank, own);
  send_to_all(told);
  return told;
}

bool Rendezvous::agree(int step, double deadline, Outcome& agreed) {
  std::array<pollfd, kMaxRanks> sources{};
  for (int rank = 0; rank < own_.ranks; ++rank)
    sources[rank] = {rank == own_.rank ? step : peers_[rank] != 0 ? peers_[rank] : -1, POLLIN};
  for (int awaited = own_.rank == 0 ? own_.ranks : 2; awaited > 0; --awaited) {
    if (::poll(sources.data(), own_.ranks, milliseconds_until(deadline)) <= 0) return false;
    const auto rank = static_cast<int>(std::ranges::find_if(sources, [](const pollfd& it) { return it.revents != 0; }) -
                                       sources.begin());
    Outcome heard;
    // A probe that has crashed or was killed says nothing about the fabric.
    if (!receive_from(sources[rank].fd, heard))
      heard = outcome(Verdict::kCannotRun, "the probe of rank %d has gone", rank);
    heard.text.back() = '\0';
    sources[rank].fd = -1;
    if (rank == own_.rank) heard = attributed_to(rank, heard);
    if (rank == 0 || !heard.passed()) agreed = heard;
    if (rank == own_.rank && rank != 0) send_to_all(heard);
    if (!heard.passed()) break;
  }
  if (own_.rank == 0) send_to_all(agreed);
  return true;
}

void Rendezvous::leave() {
  for (const int peer : peers_) {
    for (Outcome unread; own_.rank == 0 && peer != 0 && receive_from(peer, unread);) {
    }
  }
}

}  // namespace nccl_probe
