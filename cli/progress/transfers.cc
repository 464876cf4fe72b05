#include "cli/progress/transfers.h"

#include <set>

#include "cli/output/terminal.h"
#include "cli/progress/waiting.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class TransferPrinter {
 public:
  TransferPrinter() = default;
  TransferPrinter(const TransferPrinter&) = delete;
  TransferPrinter& operator=(const TransferPrinter&) = delete;
  ~TransferPrinter() { show_live({}); }

  bool operator()(const v1::ClusterProgress& progress) {
    last = progress;
    const size_t width = live_width();
    core::Strings bars;
    for (const v1::NodeProgress& node : progress.nodes()) {
      for (const std::string& warning : node.warnings()) {
        if (warned_.emplace(node.node(), warning).second) warn(node.node() + ": " + warning);
      }
      for (const v1::Transfer& transfer : node.transfers()) {
        Clock::time_point& due = due_[{node.node(), transfer.doing()}];
        if (width > 0) {
          bars.push_back(progress_bar(node.node(), transfer, width));
        } else if (Clock::now() >= due) {
          note(node.node() + "  " + core::describe(transfer));
          due = Clock::now() + (transfer.total_bytes() > 0 ? 2s : 30s);
        }
      }
    }
    show_live(bars);
    return true;
  }

  v1::ClusterProgress last;

 private:
  std::set<std::pair<std::string, std::string>> warned_;
  std::map<std::pair<std::string, std::string>, Clock::time_point> due_;
};

}  // namespace

Result<v1::ClusterProgress> follow_pull(const Client& client, const v1::PullRequest& request) {
  TransferPrinter printer;
  TRY(outlast_controller(
      client, [&](const Client& current) { return current.stream(&Api::Pull, request, std::ref(printer)); }));
  return printer.last;
}

Result<v1::ClusterProgress> follow_maintenance(const Client& client, const v1::MaintainAssetsRequest& request) {
  TransferPrinter printer;
  TRY(client.stream(&Api::MaintainAssets, request, std::ref(printer)));
  return printer.last;
}

Result<> check_nodes(const v1::ClusterProgress& progress) {
  Result<> outcome;
  for (const v1::NodeProgress& node : progress.nodes()) {
    if (!node.has_fault()) continue;
    Error error = core::to_error(node.fault());
    error.kind = Error::Kind::kFailed;
    error.place = node.node() + (error.place.empty() ? "" : ", " + error.place);
    if (!outcome && outcome.error().cause != error.cause) print_error(outcome.error());
    outcome = Failure(error);
  }
  return outcome;
}

}  // namespace sparkd::cli
