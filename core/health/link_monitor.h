#pragma once

#include <deque>

#include "core/model/cluster.h"

namespace sparkd::core {

// Raises events for links that go down or count errors, and for NCCL using sockets in place of RDMA. Pure; one thread
// at a time.
class LinkMonitor {
 public:
  using Time = std::chrono::milliseconds;  // Any monotonic clock will do.
  // Each link gets at most this many events about its state, and one about errors, within kPeriod.
  static constexpr size_t kMaxLinkEvents = 4;
  static constexpr std::chrono::minutes kPeriod{15};
  static constexpr std::chrono::seconds kTrafficSpan{6};

  std::vector<v1::Event> step(const Cluster& cluster, Time now);
  // Call this after each link test, whose traffic could pass for an all-reduce.
  void discount_traffic(Time now) { discounted_until_ = now + kTrafficSpan / 2; }
  bool is_on_sockets(const std::string& attempt) const;

 private:
  struct Link {
    bool up = true;
    uint64_t changes = 0;
    std::deque<Time> reported;
    std::optional<Time> counted;  // The time at which `errors` were read.
    std::map<std::string, double> errors;
    Time quiet_until{};
  };
  struct Node {
    std::string boot;
    std::map<std::string, Link> links;  // The links that have been up.
  };
  struct Bytes {
    double sent = 0;
    double received = 0;
    double by_rdma = 0;
  };
  struct GroupTraffic {
    Time since{};
    std::vector<Bytes> bytes;
    bool on_sockets = false;
  };

  void watch_node(const NodeView& view, Time now);
  void watch_state(const NodeView& view, const std::string& name, Link& link, Time now);
  void watch_errors(const NodeView& view, const v1::LinkSample& sample, Link& link, Time now);
  void watch_group(const Cluster& cluster, const std::string& name, const v1::Group& group, GroupTraffic& traffic,
                   Time now);
  static std::vector<Bytes> bytes_of(const Cluster& cluster, const v1::Group& group);
  v1::Event& add_event(EventType type, v1::Event::Severity severity, const std::string& message);

  std::map<std::string, Node> nodes_;             // Keyed by node id.
  std::map<std::string, GroupTraffic> attempts_;  // Keyed by attempt id.
  std::vector<v1::Event> events_;
  Time discounted_until_{};
};

}  // namespace sparkd::core
