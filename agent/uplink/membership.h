#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

struct Identity {
  v1::Membership membership;
  std::string key;
};

// As given on the command line; any may be empty.
struct JoinOptions {
  std::string token;
  std::string name;
  std::string address;
};

// The node's stored identity, or a new one from joining with the token.
Result<Identity> load_or_join(const Path& state_folder, const JoinOptions& options);

// Renews the node's certificate whenever that is due, until a stop is requested.
void keep_certified(const Path& state_folder, Identity identity, const std::function<void(const std::string&)>& use,
                    const std::stop_token& stop);

}  // namespace sparkd::agent
