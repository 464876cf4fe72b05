#include "core/derive/offer.h"

#include "core/model/host.h"

namespace sparkd::core {
namespace {

// A Spark's GPU has no memory of its own.
OfferedNode offered(const v1::NodeStatus& node) {
  OfferedNode result{node.name(), node.health().memory_total_bytes(), node.inventory().gpus() > 0,
                     is_spark(node.inventory())};
  if (const auto& gpus = node.health().nvml().gpus();
      !result.is_spark && !gpus.empty() && gpus[0].memory_total_bytes() > 0)
    result.memory_bytes = static_cast<uint64_t>(gpus[0].memory_total_bytes());
  return result;
}

}  // namespace

Result<Offer> offer_of(const v1::ClusterStatus& status, const v1::RunOptions& options) {
  Offer offer{.settings = status.settings()};
  Strings absent;
  for (const v1::NodeStatus& node : status.nodes()) {
    const bool named = has(options.nodes(), node.name()) || has(options.nodes(), node.inventory().address());
    if (!options.nodes().empty() && !named) continue;
    if (node.online() && !node.drained() && node.health().memory_total_bytes() > 0) {
      offer.nodes.insert(node.head() ? offer.nodes.begin() : offer.nodes.end(), offered(node));
    } else {
      absent.push_back(node.name());
    }
  }
  if (!absent.empty()) offer.left_out = "offline or drained, and so not counted: " + join(absent, ", ");
  if (!offer.nodes.empty()) return offer;
  return options.nodes().empty() ? fail("no node is online and not drained", "`sparkd status` shows the nodes")
                                 : bad_input("none of these is a node that is online and not drained",
                                             "`sparkd status` shows the nodes", "--node");
}

}  // namespace sparkd::core
