#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Encodes and decodes the token with which a node enrolls. Pure; any thread.
namespace sparkd::core {

// All that a new node needs to find its controller, to know it for the right one, and to be let in.
struct JoinToken {
  std::vector<std::string> addresses;  // Dotted IPv4 addresses.
  uint16_t port = 0;
  std::string authority;  // The SHA-256 of the CA's certificate, in hex.
  std::string secret;     // kSecretBytes bytes, in hex.

  static constexpr size_t kSecretBytes = 16;
  bool operator==(const JoinToken&) const = default;
};

// A token is "sparkd1-" and then, in hex, the addresses, the port, the fingerprint, the secret, and a CRC-32 of the
// text before it. The checksum keeps a damaged token from sending an agent to a stranger's address.
std::string encode_token(const JoinToken& token);
Result<JoinToken> decode_token(std::string_view text);

}  // namespace sparkd::core
