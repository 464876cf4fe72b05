#pragma once

#include <map>
#include <mutex>
#include <set>

#include "agent/rank/executor.h"
#include "core/lifecycle/firewall_rules.h"
#include "platform/beacon.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Keeps the node's nftables table in step with its ranks. Destroying it leaves the table as it is. For any thread.
class Firewall {
 public:
  struct Entry {
    Site site;
    v1::PortFilter filter;
  };

  Firewall(const std::string& node_id, std::function<Executor&(const v1::RankSpec&)> executor);

  // An error says why this node cannot filter.
  const Result<>& ability() const { return ability_; }

  // Every rank that has a sandbox and a filter.
  void follow(std::vector<Entry> entries);

  // Returns once the rank's rules are in force, and at once on a node that cannot filter.
  Result<> close(const Entry& entry);

 private:
  // A rank's cgroup.
  struct Enclosure {
    std::string cgroup;
    std::set<uint64_t> sockets;  // That it had when this agent first saw it.
  };

  Result<Enclosure> enclose(const Site& site) const;
  Result<std::vector<core::ClosedRank>> closed_ranks(const std::vector<Entry>& entries, const std::string& asking);
  void remove_cgroups() const;
  Result<> apply(const Entry* also, bool even_if_unchanged);
  void run(const std::stop_token& stop);

  const std::string table_;
  const std::function<Executor&(const v1::RankSpec&)> executor_;
  const Result<> ability_;

  std::mutex mutex_;
  std::optional<std::vector<Entry>> entries_;

  std::mutex applying_;                          // For these two.
  std::map<std::string, Enclosure> enclosures_;  // By attempt.
  std::string applied_;

  platform::Beacon changes_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
