#pragma once

#include <set>

#include "cli/connection/client.h"

// Follows the downloads, copies and clean-ups that nodes do while the client waits. Main thread only.
namespace sparkd::cli {

// Shows each report: as bars at a terminal, and elsewhere as a line now and then.
class TransferPrinter {
 public:
  TransferPrinter() = default;
  TransferPrinter(const TransferPrinter&) = delete;
  TransferPrinter& operator=(const TransferPrinter&) = delete;
  ~TransferPrinter();

  bool operator()(const v1::ClusterProgress& progress);

  v1::ClusterProgress last;

 private:
  using Clock = std::chrono::steady_clock;

  std::set<std::pair<std::string, std::string>> warned_;
  std::map<std::pair<std::string, std::string>, Clock::time_point> due_;
};

// These three show progress and warnings, and return the last report. follow_pull() also waits for a lost
// controller, and carries on.
Result<v1::ClusterProgress> follow_pull(const Client& client, const v1::PullRequest& request);
Result<v1::ClusterProgress> follow_maintenance(const Client& client, const v1::MaintainAssetsRequest& request);
Result<v1::ClusterProgress> follow_archiving(const Client& client, const v1::ArchiveModelRequest& request);

// Returns the last node's error, and prints any earlier error that differs from it.
Result<> check_nodes(const v1::ClusterProgress& progress);

}  // namespace sparkd::cli
