#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "agent/rpc/identity.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

// Calls Join at the enrollment's first controller, which must hold a certificate from the enrollment's CA.
Result<v1::JoinReply> request_enrollment(const v1::Enrollment& enrollment, const v1::JoinRequest& request);

Result<v1::JoinReply> request_renewal(const std::string& controller, const v1::Enrollment& enrollment,
                                      const v1::RenewRequest& request, const std::stop_token& stop);

// The agent's connection to the controller: the client of AgentService. Any thread may call it.
class ControllerClient {
 public:
  // Both are called on the thread of run(), and must not block.
  struct Listener {
    std::function<void(const std::string& controller)> on_connect;  // The listener should then report().
    std::function<void(v1::ControllerMessage)> on_message;
  };
  // Sends one reply. Returns false once the controller no longer wants them.
  using Reply = std::function<bool(v1::CallReply)>;

  static std::unique_ptr<ControllerClient> create(IdentityStore& identity_store);
  virtual ~ControllerClient() = default;

  // Keeps a stream to the controller open, dialling again as often as it takes, until a stop is requested.
  virtual void run(const Listener& listener, const std::stop_token& stop) = 0;
  // Queues the report without blocking, in place of any that has not gone out yet.
  virtual void report(v1::NodeReport report) = 0;
  // Queues the sample likewise, one for each attempt.
  virtual void send(v1::EngineSample sample) = 0;
  // Passes on the user's input until the call ends.
  virtual void read_input(const v1::Call& call, const std::function<void(const v1::ExecInput&)>& each,
                          const std::stop_token& stop) = 0;
  // These three wait for the controller if it is away.
  virtual Result<v1::Identification> identify(const v1::AssetRequest& request, const std::stop_token& stop) = 0;
  virtual Result<v1::Sources> locate(const v1::AssetRequest& request, const std::stop_token& stop) = 0;
  virtual Result<std::string> fetch(const std::string& digest, const std::stop_token& stop) = 0;
  // Streams what `work` replies. Its token is stopped when `stop` is, or when the stream to the controller breaks.
  virtual void answer(const v1::Call& call, const std::function<Result<>(const Reply&, const std::stop_token&)>& work,
                      const std::stop_token& stop) = 0;
};

}  // namespace sparkd::agent
