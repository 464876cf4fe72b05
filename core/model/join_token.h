#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

namespace sparkd::core {

// All that a new node needs to find its controller, to know it for the right one, and to be let in.
struct JoinToken {
  std::vector<std::string> addresses;  // IPv4, dotted.
  uint16_t port = 0;
  std::string authority;  // The SHA-256 of the CA's certificate, in hex.
  std::string secret;     // kSecretBytes bytes, in hex.

  static constexpr size_t kSecretBytes = 16;
  bool operator==(const JoinToken&) const = default;
};

// "sparkd1-", then in hex: the addresses, the port, the fingerprint, the secret, and a CRC-32 of the text before it.
// The checksum keeps a damaged token from sending an agent to a stranger's address.
std::string encode_token(const JoinToken& token);
Result<JoinToken> decode_token(std::string_view text);

// A node's addresses for the controller, once that has told its own over `connected`. Those that have worked keep their
// order, and a new one goes first where the controller prefers it.
std::vector<std::string> merge_controllers(const std::vector<std::string>& known, const std::vector<std::string>& told,
                                           const std::string& connected);

}  // namespace sparkd::core
