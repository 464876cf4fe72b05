#pragma once

#include <map>
#include <mutex>
#include <set>

#include "agent/runtime/runtime.h"
#include "core/lifecycle/firewall_rules.h"
#include "platform/change_notifier.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Keeps the node's nftables table in step with its ranks. Destroying it leaves the table as it is. Any thread may call
// it, but close() blocks.
class Firewall {
 public:
  struct Entry {
    RankInstance instance;
    v1::PortFilter filter;
  };

  Firewall(const std::string& node_id, const Runtime& runtime);

  // An error says why this node cannot filter.
  const Result<>& support() const { return support_; }

  // Takes every rank that has a sandbox and a filter.
  void sync(std::vector<Entry> entries);

  // Returns once the rank's rules are in force, and at once on a node that cannot filter.
  Result<> close(const Entry& entry);

 private:
  struct RankCgroup {
    std::string cgroup;
    std::set<uint64_t> sockets;  // The rank's sockets when this agent first saw it.
  };

  Result<RankCgroup> find_cgroup(const RankInstance& instance) const;
  Result<std::string> rules_for(const std::vector<Entry>& entries, const std::string& asking);
  void remove_cgroups() const;
  Result<> apply(const Entry* also, bool even_if_unchanged);
  void run(const std::stop_token& stop);

  const std::string table_;
  const Runtime& runtime_;
  const Result<> support_;

  std::mutex mutex_;
  std::optional<std::vector<Entry>> entries_;

  std::mutex applying_;                        // Guards the two fields below.
  std::map<std::string, RankCgroup> cgroups_;  // By attempt.
  std::string applied_;

  platform::ChangeNotifier changes_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
