#include <re2/re2.h>

#include "cli/input/user_files.h"
#include "cli/progress/waiting.h"
#include "cli/verbs/verbs.h"
#include "core/upgrade/order.h"
#include "platform/blob_store.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

struct UpgradeOptions : JsonOptions {
  List packages = positionals("PACKAGE", "sparkd's .deb file; give one for each architecture that the nodes have");
  Flag dry_run = flag("--dry-run", "Only show which nodes would be upgraded");
};

// Listing the contents reads the whole file, and so finds a download that was cut short.
Result<core::Package> inspect_package(const std::string& file) {
  const char* remedy = "download it again, or build it with `make package`";
  platform::CapturedOutput said;
  for (const char* action : {"--contents", "--field"}) {
    said = TRY(platform::run_captured({"dpkg-deb", action, "--", file}));
    if (said.status != 0)
      return bad_input("dpkg-deb cannot read the package: " + core::split(core::trim(said.output), '\n').back(), remedy,
                       file);
  }
  const auto field = [&](const char* pattern) {
    std::string value;
    RE2::PartialMatch(said.output, RE2(fmt::format("(?m)^{}", pattern), RE2::Latin1), &value);
    return value;
  };
  if (const std::string name = field("Package: (.*)"); name != "sparkd")
    return bad_input(fmt::format("the package is {}, and not sparkd", name), "name sparkd's own package", file);
  return core::Package{file, field("Version: ([0-9.]*)"), field("Architecture: (.*)")};
}

// On the head, the controller restarts too. The new one is then only asked to wait for its node.
Result<> upgrade_one(const Client& client, const core::NodeUpgrade& upgrade) {
  const core::Package& package = *upgrade.package;
  note(fmt::format("Upgrading {} from {} to {}.", upgrade.node, upgrade.from, package.version));
  v1::UpgradeRequest request;
  request.set_node(upgrade.node);
  request.set_version(package.version);
  const std::string digest = TRY(client.put_blob(TRY(read_input(package.file, platform::BlobStore::kMaxBlobBytes))));
  request.mutable_package()->set_digest(digest);
  return outlast_controller(client, [&](const Client& current) {
    const Result<v1::Empty> done = current.call(&Api::UpgradeNode, request, std::chrono::minutes(20));
    request.clear_package();
    return done.map([](const v1::Empty& /*reply*/) {});
  });
}

Result<> upgrade(const UpgradeOptions& options) {
  if (options.packages.empty())
    return bad_input("no package is named", "write `sparkd upgrade sparkd_VERSION_arm64.deb`");
  std::vector<core::Package> packages;
  for (const std::string& file : options.packages) packages.push_back(TRY(inspect_package(file)));
  const std::string& version = packages.front().version;
  const Client client = TRY(find_controller());
  std::vector<UpgradedNode> nodes;
  Result<> outcome;
  for (const core::NodeUpgrade& it : TRY(core::order_upgrades(TRY(client.status()), packages))) {
    const char* result = it.package == nullptr ? "unchanged" : "pending";
    if (it.package != nullptr && outcome && !options.dry_run) {
      outcome = upgrade_one(client, it);
      result = outcome ? "upgraded" : "failed";
    }
    nodes.push_back({it.node, it.from, result});
  }
  std::vector<core::Strings> rows{{"NODE", "FROM", "TO", "RESULT"}};
  for (const UpgradedNode& it : nodes) rows.push_back({it.name, it.from, version, it.result});
  options.json ? print_json_upgrade(version, nodes) : print(table(rows));
  return outcome;
}

}  // namespace

Verb upgrade_verb() {
  return {"upgrade", "Install a new sparkd on every node, one at a time, while the engines keep serving", upgrade,
          "The head comes last. It stops at the first node that fails, and goes on from there when it is run again."};
}

}  // namespace sparkd::cli
