#pragma once

#include <chrono>
#include <map>
#include <set>
#include <vector>

#include "core/metrics/counter.h"
#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Samples a node's network links from the /sys under `root`. It finds them anew each time, since a Spark's ConnectX
// leaves the PCI bus with its cable. Use it from one thread.
class LinkReader {
 public:
  using Clock = std::chrono::steady_clock;

  explicit LinkReader(Path root) : root_(std::move(root)) {}

  // Samples every RDMA link, and each of `interfaces` that exists.
  std::vector<v1::LinkSample> read(const std::set<std::string>& interfaces, Clock::time_point now);

 private:
  struct Link {
    std::string index;                              // A new ifindex means another device under the same name.
    std::map<std::string, core::Counter> counters;  // By file.
    v1::LinkSample last;
  };

  Path root_;
  std::map<std::string, Link> links_;
  Clock::time_point last_read_;
};

}  // namespace sparkd::agent
