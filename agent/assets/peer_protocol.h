#pragma once

#include <cstdint>
#include <string_view>

// The protocol in which agents copy files and images to each other. Any thread. It runs over TCP, in lines:
//
//   > sparkd-peer 1 TICKET        A relay passes this on, and then all bytes both ways.
//   < ok                          TLS begins here, if the pass has a key.
//   > file HASH OFFSET            Or: image KEY... LAYERS, which leaves out the layers with those keys, and
//                                 so many of the first.
//   < SIZE                        Then that many bytes. This repeats until a size of 0, which ends the reply.
//
// `kernels CACHE` asks for a Manifest of the granted cache with that number, and `kernel FILE` for the file with that
// number in the last Manifest. The reply is empty if the file has changed since.
//
// In place of `ok` or a size, a line that starts with ! tells why the connection ends.
namespace sparkd::agent {

inline constexpr std::string_view kPeerGreeting = "sparkd-peer 1 ";
inline constexpr uint16_t kPeerPort = 7434;

}  // namespace sparkd::agent
