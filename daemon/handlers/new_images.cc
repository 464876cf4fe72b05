#include "daemon/handlers/new_images.h"

#include "core/model/fault.h"
#include "core/reconcile/image_jobs.h"
#include "core/reconcile/jobs.h"
#include "daemon/handlers/asset_sources.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

v1::RankResult result_of(const v1::ClusterProgress& progress, const std::string& image) {
  v1::RankResult result;
  for (const v1::NodeProgress& node : progress.nodes()) {
    if (!node.has_fault()) result.add_image_nodes(node.node());
    if (node.has_fault())
      result.add_image_warnings(fmt::format("{} has not got {}, and tries again at its next start: {}", node.node(),
                                            image, one_line(core::to_error(node.fault()))));
  }
  std::ranges::sort(*result.mutable_image_nodes());
  return result;
}

// Returns nothing if the maker does not answer, or the copy was given up.
std::optional<v1::RankResult> distribute(const ControlHandle& control, OnLoop<Fetches> fetches,
                                         const core::Uncollected& which, const v1::NewImage& image,
                                         const std::stop_token& stop) {
  v1::AssetRequest request;
  v1::Asset::Image& wanted = *request.mutable_asset()->mutable_image();
  wanted.set_name(image.name());
  const core::AssetCopies copies = find_copies(control, which.node, request);
  const auto made = std::ranges::find(copies, which.node, &core::AssetCopy::id);
  if (made == copies.end()) return std::nullopt;
  if (!made->local.has_image()) return v1::RankResult();
  *wanted.mutable_pin() = made->local.image();
  wanted.set_takes_name(true);

  const auto is_due = [&](const core::Cluster& cluster) {
    return std::ranges::count(core::uncollected_outputs(cluster), which.attempt, &core::Uncollected::attempt) > 0;
  };
  bool goes_on = true;
  const auto show = [&](const v1::ClusterProgress& progress) {
    std::vector<v1::Transfer> transfers;
    for (const v1::NodeProgress& node : progress.nodes()) {
      for (const v1::Transfer& it : node.transfers())
        transfers.emplace_back(it).set_doing(fmt::format("{} is {}", node.node(), it.doing()));
    }
    control.call([&](State& state) { state.show_image_copies(which.attempt, transfers); });
    return goes_on = !stop.stop_requested() && control.read(is_due);
  };
  const v1::ClusterProgress progress =
      copy_to_nodes(control, fetches, request.asset(), control.read(core::nodes_for_image, which.node, image), show);
  show({});
  return goes_on ? std::optional(result_of(progress, image.name())) : std::nullopt;
}

}  // namespace

std::jthread distribute_images(const ControlHandle& control, OnLoop<Fetches> fetches) {
  return control.watch([control, fetches](const std::stop_token& stop) {
    const std::vector<core::Uncollected> due = control.read([](const core::Cluster& cluster) {
      return cluster.held ? std::vector<core::Uncollected>() : core::uncollected_outputs(cluster);
    });
    for (const core::Uncollected& which : due) {
      if (!which.image) continue;
      control.await_nodes();
      const std::optional<v1::RankResult> result = distribute(control, fetches, which, *which.image, stop);
      const bool noted = result && control.call([&](State& state) {
        const std::optional<core::Change> change = core::note_outputs(state.cluster(), which, *result);
        return !change || state.loop().commit({*change}).has_value();
      });
      if (!noted) platform::pause(stop, std::chrono::seconds(1));
    }
  });
}

}  // namespace sparkd::daemon
