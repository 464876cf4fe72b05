#pragma once

#include <string>

#include "daemon/state.h"
#include "platform/net.h"
#include "platform/tls.h"
#include "sparkd/v1/agent.pb.h"
#include "sparkd/v1/client.pb.h"

// Who may join the cluster.
namespace sparkd::daemon {

// The cluster's CA, made on first use. With `must_exist`, a missing one is an error: nodes hold its certificates.
Result<platform::Credentials> load_authority(const Path& state_folder, bool must_exist);

// `listen` is where agents reach the controller.
Result<v1::TokenReply> create_token(Store& store, const platform::Credentials& authority,
                                    const platform::Endpoint& listen, const v1::TokenRequest& request);

Result<v1::JoinReply> admit_node(State& state, const platform::Credentials& authority, const v1::JoinRequest& request);

}  // namespace sparkd::daemon
