#pragma once

#include <string>

#include "daemon/control/state.h"
#include "platform/net.h"
#include "platform/tls.h"
#include "sparkd/v1/agent.pb.h"
#include "sparkd/v1/client.pb.h"

// Who may join the cluster.
namespace sparkd::daemon {

inline constexpr std::chrono::days kCertificateLifetime{90};

struct Authority : platform::Credentials {
  std::chrono::seconds lifetime = kCertificateLifetime;  // Of the nodes' certificates.
};

// The cluster's CA, made on first use. With `must_exist`, a missing one is an error: nodes hold its certificates.
Result<platform::Credentials> load_authority(const Path& state_folder, bool must_exist);

// The management network comes first. A node is known by the address that it dials from, and clients must reach that.
std::vector<std::string> reachable_addresses(const platform::Endpoint& listen);

// `listen` is where agents reach the controller.
Result<v1::TokenReply> create_token(Store& store, const platform::Credentials& authority,
                                    const platform::Endpoint& listen, const v1::TokenRequest& request);

Result<v1::JoinReply> admit_node(State& state, const Authority& authority, const v1::JoinRequest& request);
// Only the key that the node joined with is certified, so the reply is of no use to anyone else.
Result<v1::JoinReply> renew_certificate(const State& state, const Authority& authority,
                                        const v1::RenewRequest& request);
// While the cluster is held: a node whose certificate is ours, but which joined after the backup was made.
Result<> readmit_node(State& state, const std::string& id, const v1::Hello& hello);

Error not_a_member();

}  // namespace sparkd::daemon
