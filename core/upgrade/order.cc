#include "core/upgrade/order.h"

#include "core/text/text.h"

namespace sparkd::core {
namespace {

std::string debian_architecture(const std::string& machine) {
  return machine == "aarch64" ? "arm64" : machine == "x86_64" ? "amd64" : machine;
}

Result<NodeUpgrade> upgrade_of(const v1::NodeStatus& node, const std::vector<Package>& packages) {
  const std::string& version = packages.front().version;
  if (!node.online())
    return fail(
        "the node is offline",
        "start its agent, or install a package that works there with apt, or take it out with `sparkd node remove`");
  if (node.version() == version) return NodeUpgrade{node.name(), node.version()};
  if (version_numbers(node.version()) > version_numbers(version))
    return bad_input(fmt::format("it has version {}, which is newer than the package's {}", node.version(), version),
                     "name a newer package; an older sparkd may be unable to read what a newer one has stored");
  const std::string architecture = debian_architecture(node.inventory().architecture());
  const auto package = std::ranges::find(packages, architecture, &Package::architecture);
  if (package == packages.end())
    return bad_input("no package is for its architecture, " + architecture,
                     fmt::format("name sparkd_{}_{}.deb too", version, architecture));
  if (version_numbers(node.version()) < version_numbers("0.2.0"))
    return fail(fmt::format("agents of version {} cannot install a package", node.version()),
                fmt::format("this once, run the install script there, or `sudo apt install ./sparkd_{}_{}.deb`",
                            version, architecture));
  return NodeUpgrade{node.name(), node.version(), &*package};
}

}  // namespace

Result<std::vector<NodeUpgrade>> order_upgrades(const v1::ClusterStatus& status, const std::vector<Package>& packages) {
  const std::string& version = packages.front().version;
  for (const Package& package : packages) {
    if (package.version != version)
      return bad_input(fmt::format("the packages have different versions, {} and {}", version, package.version),
                       "name one package for each architecture, all of one version", package.file);
  }
  std::vector<v1::NodeStatus> nodes(status.nodes().begin(), status.nodes().end());
  std::ranges::stable_sort(nodes, {}, &v1::NodeStatus::head);
  std::vector<NodeUpgrade> order;
  order.reserve(nodes.size());
  for (const v1::NodeStatus& node : nodes) order.push_back(TRY(at(node.name(), upgrade_of(node, packages))));
  if (status.version() != version && (nodes.empty() || !nodes.back().head() || order.back().package == nullptr))
    return fail(fmt::format("the controller has version {}, and no agent beside it can change that", status.version()),
                "first install the package on the head with apt");
  return order;
}

}  // namespace sparkd::core
