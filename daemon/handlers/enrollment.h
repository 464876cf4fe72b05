#pragma once

#include <string>

#include "daemon/control/state.h"
#include "platform/net.h"
#include "platform/tls.h"
#include "sparkd/v1/agent.pb.h"

// How nodes join the cluster: join tokens, and the certificates that they are exchanged for. Functions that take a
// State run on the loop.
namespace sparkd::daemon {

inline constexpr std::chrono::days kCertificateLifetime{90};

// The cluster's certificate authority.
struct Authority : platform::Credentials {
  std::chrono::seconds lifetime = kCertificateLifetime;  // How long a node's certificate is valid.
};

// Reads the CA at start-up, or makes one. With `must_exist`, a missing CA is an error, since nodes trust only that one.
Result<platform::Credentials> load_authority(const Path& state_folder, bool must_exist);

// Makes a join token for a controller whose agents reach it at `listen`.
Result<v1::TokenReply> create_token(State& state, const Authority& authority, const platform::Endpoint& listen,
                                    const v1::TokenRequest& request);
Result<v1::JoinReply> enroll_node(State& state, const Authority& authority, const v1::JoinRequest& request);
// Only the key that the node joined with is certified, so the reply is of no use to anyone else.
Result<v1::JoinReply> renew_certificate(const State& state, const Authority& authority,
                                        const v1::RenewRequest& request);
// During a restore, takes back a node whose certificate is ours but which joined after the backup was made.
Result<> reenroll_node(State& state, const std::string& id, const v1::Hello& hello);

Error not_a_member();

}  // namespace sparkd::daemon
