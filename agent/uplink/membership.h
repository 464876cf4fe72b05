#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include <mutex>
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

// A joined node's identity, which changes and is stored again while the agent runs. For any thread.
class Member {
 public:
  Member(Path state_folder, Identity identity) : folder_(std::move(state_folder)), identity_(std::move(identity)) {}

  Identity identity() const;

  // Asks the controller at that address for a new certificate.
  Result<> renew(const std::string& controller, const std::stop_token& stop);
  // Does so whenever that is due, until a stop is requested.
  void keep_certified(const std::stop_token& stop);

  // Takes in the controller's own addresses. True if it has a new one that is better than `connected`.
  bool learn(const std::vector<std::string>& told, const std::string& connected);

  // Where others reach the node, given the address that it dials the controller from. --address holds, unless an
  // interface had it and has lost it.
  std::string address(const std::string& source);

 private:
  void change(const std::function<void(v1::Membership&)>& edit);

  const Path folder_;
  mutable std::mutex mutex_;
  Identity identity_;
};

}  // namespace sparkd::agent
