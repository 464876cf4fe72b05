// `fabric`, which draws the topology, and `fabric setup`.
#include "cli/verbs/verbs.h"
#include "core/fabric/drawing.h"
#include "core/model/fault.h"
#include "core/text/ipv4.h"

namespace sparkd::cli {
namespace {

using NodeFile = v1::FabricSetup::NodeFile;

struct FabricSetupOptions : JsonOptions {
  Flag write = flag("--write", "Put the files in place, without applying them");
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
    const char* state = file.unchanged() ? ", as it is there" : file.written() ? ", now written" : "";
    print(fmt::format("\n{} on {}{}:\n\n{}", file.path(), file.node(), state, core::trim(file.text())));
  }
}

// `netplan try` takes back what it has applied, but not the file.
void print_next_steps(const v1::FabricSetup& setup, bool write) {
  if (std::ranges::all_of(setup.files(), &NodeFile::unchanged)) return;
  if (!write) return print("\nNothing is changed yet. `sparkd fabric setup --write` puts these files in place.");
  if (std::ranges::none_of(setup.files(), &NodeFile::written)) return;
  print(
      "\nNothing is applied yet. On each node, run\n\n  sudo netplan try\n\nand press Enter to keep the settings. "
      "Without that, netplan rolls them back after 120 s.\nTo keep them from returning at the next boot, then run\n");
  for (const NodeFile& file : setup.files()) {
    if (file.written())
      print(
          fmt::format("  {}: {}", file.node(),
                      file.replaces() ? fmt::format("sudo mv {0}.before {0}", file.path()) : "sudo rm " + file.path()));
  }
  print("\nOnce all nodes have them, run `sparkd fabric test`.");
}

Result<> set_up(const FabricSetupOptions& options) {
  v1::SetupRequest request;
  request.set_write(options.write);
  const v1::FabricSetup setup = TRY(TRY(find_controller()).call(&Api::SetUpFabric, request));
  if (options.json) {
    print_json(setup);
  } else {
    print_files(setup);
    print_next_steps(setup, request.write());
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
  verb.verbs = {{"setup", "Propose addresses and a netplan file for each node's cabled ports", set_up,
                 "Addresses that work are kept, and a management interface is never touched."},
                fabric_test_verb()};
  return verb;
}

}  // namespace sparkd::cli
