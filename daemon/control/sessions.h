#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/health/node_events.h"
#include "daemon/control/state.h"
#include "platform/channel.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::daemon {

// The controller's end of one agent's stream. Neither method blocks.
class AgentLink {
 public:
  virtual ~AgentLink() = default;
  virtual void send(v1::ControllerMessage message) = 0;
  virtual void close(const Error& reason) = 0;
};

// A call that an agent has yet to finish answering. Any thread may use its channels.
struct OpenCall {
  OpenCall(std::string call_id, std::string node_id, std::string digest = {})
      : id(std::move(call_id)), node(std::move(node_id)), blob(std::move(digest)) {}

  const std::string id;
  const std::string node;
  const std::string blob;  // The node may fetch this one meanwhile.
  platform::Channel<v1::CallReply> replies{4};
  platform::Channel<v1::ExecInput> inputs{4};
  std::atomic<bool> lost = false;  // The call has ended because its node went offline or connected anew.
};

// Tracks which agents are connected, what they report, what they have been told, and the calls that they have yet to
// answer. The controller's loop owns it.
class Sessions {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Sessions(State& state) : state_(state) {}

  // A node's newest stream wins; messages from an older one are ignored.
  void attach(const std::string& node, std::shared_ptr<AgentLink> link, const v1::Hello& hello);
  void receive(const std::string& node, const AgentLink* link, const v1::NodeReport& report, Clock::time_point now);
  // Returns false if the link was not the node's current one.
  bool detach(const std::string& node, const AgentLink* link);
  // Closes the stream of a node that is no longer a member.
  void dismiss(const std::string& node, const Error& reason);
  // Tells the control loop how much time has passed, and ends the calls to nodes that have fallen silent.
  void tick(Clock::time_point now);

  // Tells each agent its desired state, where that has changed.
  void publish();
  // Sends the call to its agent. If the node is or goes offline, the call ends with an error.
  void begin_call(const std::shared_ptr<OpenCall>& call, const v1::ControllerMessage& message);
  void end_call(const OpenCall& call, bool cancel);
  // Returns null unless the call is open, and is addressed to that node.
  std::shared_ptr<OpenCall> find_call(const std::string& node, const std::string& id) const;
  bool has_call_for_blob(const std::string& node, const std::string& digest) const;
  v1::NodeStatus status(const std::string& node, Clock::time_point now) const;

 private:
  struct Session {
    std::shared_ptr<AgentLink> link;
    v1::Hello hello;
    uint64_t received = 0;
    std::optional<v1::DesiredState> told;
    std::optional<Clock::time_point> heard;
    std::optional<Error> refusal;
  };

  void tell(const std::string& node, Session& session);
  bool send(const std::string& node, const v1::ControllerMessage& message);
  void fail_calls(const std::string& node);

  State& state_;
  std::map<std::string, Session> sessions_;
  std::map<std::string, std::shared_ptr<OpenCall>> calls_;
  core::NodeEvents node_events_;
  std::optional<Clock::time_point> last_tick_;
};

}  // namespace sparkd::daemon
