#include "cli/work.h"

#include <set>

#include "cli/output/bars.h"
#include "cli/output/terminal.h"
#include "cli/waiting.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class WorkPrinter {
 public:
  WorkPrinter() = default;
  WorkPrinter(const WorkPrinter&) = delete;
  WorkPrinter& operator=(const WorkPrinter&) = delete;
  ~WorkPrinter() { show_live({}); }

  bool operator()(const v1::Work& work) {
    last = work;
    const size_t width = live_width();
    core::Strings bars;
    for (const v1::NodeWork& node : work.nodes()) {
      for (const std::string& warning : node.warnings()) {
        if (warned_.emplace(node.node(), warning).second) warn(node.node() + ": " + warning);
      }
      for (const v1::Transfer& transfer : node.transfers()) {
        Clock::time_point& due = due_[{node.node(), transfer.doing()}];
        if (width > 0) {
          bars.push_back(bar_line(node.node(), transfer, width));
        } else if (Clock::now() >= due) {
          note(node.node() + "  " + core::describe(transfer));
          due = Clock::now() + (transfer.total_bytes() > 0 ? 2s : 30s);
        }
      }
    }
    show_live(bars);
    return true;
  }

  v1::Work last;

 private:
  std::set<std::pair<std::string, std::string>> warned_;
  std::map<std::pair<std::string, std::string>, Clock::time_point> due_;
};

}  // namespace

Result<v1::Work> see_pull_through(const Client& client, const v1::PullRequest& request) {
  WorkPrinter printer;
  TRY(outlast_controller(client, [&](const Client& current) { return current.pull(request, std::ref(printer)); }));
  return printer.last;
}

Result<v1::Work> see_stock_taken(const Client& client, const v1::StockRequest& request) {
  WorkPrinter printer;
  TRY(client.take_stock(request, std::ref(printer)));
  return printer.last;
}

Result<> check_nodes(const v1::Work& work) {
  Result<> outcome;
  for (const v1::NodeWork& node : work.nodes()) {
    if (!node.has_fault()) continue;
    Error error = core::to_error(node.fault());
    error.kind = Error::Kind::kFailed;
    error.place = node.node() + (error.place.empty() ? "" : ", " + error.place);
    if (!outcome && outcome.error().cause != error.cause) print_error(outcome.error());
    outcome = Failure(error);
  }
  return outcome;
}

void add_named_nodes(const Arguments& arguments, google::protobuf::RepeatedPtrField<std::string>& nodes) {
  for (std::string& name : arguments.list("--node")) nodes.Add(std::move(name));
}

}  // namespace sparkd::cli
