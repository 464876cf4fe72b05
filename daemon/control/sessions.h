#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/health/node_events.h"
#include "daemon/control/state.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::daemon {

// The controller's end of one agent's stream. Neither method blocks.
class AgentLink {
 public:
  virtual ~AgentLink() = default;
  virtual void send(v1::ControllerMessage message) = 0;
  virtual void close(const Error& reason) = 0;
};

// Which agents are connected, what they report, and what they have been told. It belongs to the controller's loop.
class Sessions {
 public:
  using Clock = std::chrono::steady_clock;
  // Agents report every second.
  static constexpr std::chrono::seconds kLongestSilence{4};

  explicit Sessions(State& state) : state_(state) {}

  // A node's newest stream wins; messages from an older one are ignored.
  void attach(const std::string& node, std::shared_ptr<AgentLink> link, const v1::Hello& hello);
  void receive(const std::string& node, const AgentLink* link, const v1::NodeReport& report, Clock::time_point now);
  // False if the link was not the node's current one.
  bool detach(const std::string& node, const AgentLink* link);
  // For a node that is no longer a member.
  void dismiss(const std::string& node, const Error& reason);
  // Call it several times a second. After a stall of our own, every node's silence starts over.
  void tick(Clock::time_point now);

  // Just after the controller has started, while a node that may well be up has not reported yet.
  bool awaits_first_reports(Clock::time_point now) const;

  // Tells each agent its desired state, where that has changed.
  void publish();
  // False if the node is offline.
  bool send(const std::string& node, const v1::ControllerMessage& message);
  // That the node is online, and that its agent has the capability.
  Result<> require(const std::string& node, const std::string& capability) const;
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
  void set_offline(const std::string& node, const std::string& why);

  State& state_;
  std::map<std::string, Session> sessions_;
  core::NodeEvents news_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point last_tick_;
  Clock::time_point awake_since_;
};

}  // namespace sparkd::daemon
