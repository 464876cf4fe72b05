#include "cli/progress/transfers.h"

#include "cli/output/terminal.h"
#include "cli/progress/waiting.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"

namespace sparkd::cli {

using namespace std::chrono_literals;

TransferPrinter::~TransferPrinter() {
  show_live({});
}

bool TransferPrinter::operator()(const v1::ClusterProgress& progress) {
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

Result<v1::ClusterProgress> follow_archiving(const Client& client, const v1::ArchiveModelRequest& request) {
  TransferPrinter printer;
  TRY(client.stream(&Api::ArchiveModel, request, std::ref(printer)));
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
