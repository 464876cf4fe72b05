#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <vector>

#include "platform/result.h"

// Lists the TCP sockets of this network namespace, with the kernel's counters. Any thread.
namespace sparkd::platform {

struct TcpSocket {
  uint64_t id = 0;  // The kernel never reuses an id.
  uint64_t inode = 0;
  uint64_t cgroup = 0;  // The id of the cgroup that the socket was made in.
  uint16_t port = 0;
  uint16_t peer_port = 0;
  uint64_t sent_bytes = 0;  // The bytes that the peer has acknowledged.
  uint32_t sent_segments = 0;
  uint32_t received_segments = 0;
  bool received_last = false;
  bool backed_up = false;  // The peer has no room for what waits to be sent.
};

Result<std::vector<TcpSocket>> tcp_listeners();
Result<std::vector<TcpSocket>> tcp_connections();

// Returns the inodes of the sockets that a process has open.
std::set<uint64_t> sockets_of(pid_t process);

}  // namespace sparkd::platform
