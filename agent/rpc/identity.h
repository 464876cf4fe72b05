#pragma once

#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

struct Identity {
  v1::Enrollment enrollment;
  std::string key;
};

// The options of the command line. Any may be empty.
struct EnrollOptions {
  std::string token;
  std::string name;
  std::string address;
};

// Loads the node's stored identity, or enrolls with the token to get one.
Result<Identity> load_or_enroll(const Path& state_folder, const EnrollOptions& options);

// Holds an enrolled node's identity, and stores each change to it. Any thread but the loop may call it.
class IdentityStore {
 public:
  IdentityStore(Path state_folder, Identity identity)
      : folder_(std::move(state_folder)), identity_(std::move(identity)) {}

  Identity identity() const;

  // Asks the controller at that address for a new certificate.
  Result<> renew(const std::string& controller, const std::stop_token& stop);
  // Renews the certificate whenever that is due, until a stop is requested.
  void renew_when_due(const std::stop_token& stop);

  // Stores the controller's addresses, with the one to dial `first` in front.
  void update_controllers(const std::vector<std::string>& advertised, const std::string& first);

  // Returns the address at which others reach the node: --address, unless an interface had that and has lost it, or
  // else `source`, from which the node dials the controller.
  std::string address(const std::string& source);

 private:
  void change(const std::function<void(v1::Enrollment&)>& edit);

  const Path folder_;
  mutable std::mutex mutex_;
  Identity identity_;
};

}  // namespace sparkd::agent
