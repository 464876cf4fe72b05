#pragma once

#include <deque>

#include "core/model/cluster.h"

namespace sparkd::core {

// Notices what goes wrong on the fabric while it is in use: links that drop or count errors, and NCCL on sockets.
class LinkMonitor {
 public:
  using Time = std::chrono::milliseconds;  // On any monotonic clock.
  // For each link, this many changes and one spell of errors are told within the period.
  static constexpr size_t kMaxLinkEvents = 4;
  static constexpr std::chrono::minutes kPeriod{15};
  static constexpr std::chrono::seconds kTrafficSpan{6};

  std::vector<v1::Event> step(const Cluster& cluster, Time now);
  // Call it after each test of a link, whose traffic could pass for an all-reduce.
  void discount_traffic(Time now) { discounted_until_ = now + kTrafficSpan / 2; }
  bool is_on_sockets(const std::string& attempt) const;

 private:
  struct Link {
    bool up = true;
    uint64_t changes = 0;
    std::deque<Time> reported;
    std::optional<Time> counted;  // When `errors` were.
    std::map<std::string, double> errors;
    Time quiet_until{};
  };
  struct Node {
    std::string boot;
    std::map<std::string, Link> links;  // Those that have been up.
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

  std::map<std::string, Node> nodes_;             // By id.
  std::map<std::string, GroupTraffic> attempts_;  // By id.
  std::vector<v1::Event> events_;
  Time discounted_until_{};
};

}  // namespace sparkd::core
