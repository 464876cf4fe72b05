// `fabric`, which draws the topology, and `fabric setup`.
#include "cli/input/prompt.h"
#include "cli/verbs/verbs.h"
#include "core/fabric/drawing.h"
#include "core/model/fault.h"
#include "core/text/ipv4.h"

namespace sparkd::cli {
namespace {

using NodeFile = v1::FabricSetup::NodeFile;

struct FabricSetupOptions : JsonOptions {
  Flag apply = flag("--apply", "Put the files in place and apply them; if that cuts a node off, all of it is undone");
  Flag write = flag("--write", "Put the files in place, without applying them");
  Flag yes = flag("--yes,-y", "Apply them even while a deployment runs on several nodes");
};

Result<> draw(const JsonOptions& options) {
  const v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  options.json ? print_json_fabric(status) : print(core::draw_fabric(status));
  return {};
}

void print_files(const v1::FabricSetup& setup) {
  std::vector<core::Strings> rows{{"NODE", "INTERFACE", "ADDRESS", "MTU", "REACHES"}};
  for (const NodeFile& file : setup.files()) {
    for (const v1::FabricSetup::Assignment& it : file.assignments()) {
      rows.push_back({file.node(), it.interface(), core::cidr_text(it.address().ip(), it.address().prefix_length()),
                      std::to_string(it.mtu()), core::join({it.peers().begin(), it.peers().end()}, " ")});
    }
  }
  print(rows.size() > 1 ? table(rows) : "There is nothing to set up.");
  for (const NodeFile& file : setup.files()) {
    const char* state = file.applied()     ? ", now applied"
                        : file.unchanged() ? ", as it is there"
                        : file.written()   ? ", now written"
                                           : "";
    print(fmt::format("\n{} on {}{}:\n\n{}", file.path(), file.node(), state, core::trim(file.text())));
  }
}

bool is_settled(const v1::FabricSetup& setup) {
  return std::ranges::all_of(setup.files(), [](const NodeFile& it) { return it.unchanged() && it.in_force(); });
}

// `netplan try` takes back what it has applied, but not the file.
void print_next_steps(const v1::FabricSetup& setup, const v1::SetupRequest& request) {
  if (is_settled(setup)) return;
  if (request.apply())
    return print("\nThe addresses are in force, and last through a reboot. Next, run `sparkd fabric test`.");
  if (!request.write()) return print("\nNothing is changed yet. `sparkd fabric setup --apply` does that.");
  if (std::ranges::none_of(setup.files(), &NodeFile::written)) return;
  print(
      "\nNothing is applied yet. On each node, run\n\n  sudo sysctl --system && sudo netplan try\n\nand press Enter to "
      "keep the settings. "
      "Without that, netplan rolls them back after 120 s.\nTo keep them from returning at the next boot, then run\n");
  for (const NodeFile& file : setup.files()) {
    if (file.written())
      print(
          fmt::format("  {}: {}", file.node(),
                      file.replaces() ? fmt::format("sudo mv {0}.before {0}", file.path()) : "sudo rm " + file.path()));
  }
  print("\nOnce all nodes have them, run `sparkd fabric test`.");
}

// netplan takes every address off its interface for a moment, which breaks RDMA connections.
Result<> confirm_interruption(const Client& client, const FabricSetupOptions& options) {
  const v1::ClusterStatus status = TRY(client.status());
  core::Strings names;
  for (const auto* all : {&status.workloads(), &status.jobs()}) {
    for (const v1::WorkloadStatus& workload : *all) {
      const auto spans_nodes = [](const v1::GroupStatus& it) {
        return it.ranks_size() > 1 && (it.stage() == v1::Attempt::RELEASED || it.stage() == v1::Attempt::READY);
      };
      if (std::ranges::any_of(workload.groups(), spans_nodes)) names.push_back(workload.name());
    }
  }
  if (names.empty() || options.yes || client.call(&Api::SetUpFabric).map(is_settled).value_or(false)) return {};
  const std::string risk =
      "applying the files may break the connections between the ranks of " + core::join(names, " and ");
  if (!options.json && has_terminal() && confirm("Go on, although " + risk + "?")) return {};
  return bad_input(risk + "; nothing was changed",
                   fmt::format("run `sparkd stop {}` first, or pass --yes", names.front()));
}

Result<> set_up(const FabricSetupOptions& options) {
  v1::SetupRequest request;
  request.set_apply(options.apply);
  request.set_write(options.write && !options.apply);
  const Client client = TRY(find_controller());
  if (options.apply) {
    TRY(confirm_interruption(client, options));
    note("Applying the addresses. The nodes' networks may drop for some seconds.");
  }
  const v1::FabricSetup setup = TRY(client.call(&Api::SetUpFabric, request, std::chrono::minutes(10)));
  if (options.json) {
    print_json(setup);
  } else {
    print_files(setup);
    print_next_steps(setup, request);
  }
  for (const std::string& warning : setup.warnings()) warn(warning);
  Result<> outcome;
  for (const NodeFile& file : setup.files()) {
    if (file.has_fault()) add_failure(outcome, core::to_error(file.fault()));
  }
  return outcome;
}

}  // namespace

Verb fabric_verb() {
  Verb verb{"fabric", "Draw the cables between the nodes; set them up, or test them", draw};
  verb.verbs = {{"setup", "Propose addresses and a netplan file for each node's cabled ports, and apply them", set_up,
                 "Addresses that work are kept, and a management interface is given none."},
                fabric_test_verb()};
  return verb;
}

}  // namespace sparkd::cli
