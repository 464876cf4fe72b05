#include "core/assets/archive.h"
#include "core/assets/asset.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {

// The nodes take their turns one at a time, since they may share the disk. Those that only delete come last.
Result<> archive_model(const ControlHandle& control, const v1::ArchiveModelRequest& request, const ProgressSink& sink) {
  const std::optional<v1::Model> model = core::parse_repository(request.model());
  if (!model || model->repository() != request.model())
    return bad_input(fmt::format("`{}` is not a repository", request.model()),
                     "write ORG/NAME, as `sparkd model list` does; a folder of your own is yours to move");
  if (!request.folder().starts_with('/')) return bad_input("this is no path from the root", "", request.folder());
  v1::ClusterProgress progress;
  const core::Strings nodes = TRY(choose_online_nodes(control, request.nodes(), progress));
  TRY(check_removable(control, request.model(), nodes));
  v1::Call call;
  v1::ArchiveRequest& order = *call.mutable_archive();
  order.set_model(request.model());
  order.set_folder(request.folder());
  std::map<std::string, v1::Call> calls;
  for (const std::string& id : nodes) calls[id] = call;
  if (!fan_out(control, calls, false, progress, sink)) return {};

  std::map<std::string, v1::ArchiveReply> seen;
  for (const v1::NodeProgress& node : progress.nodes()) seen[node.node()] = node.archive();
  const auto steps = TRY(core::plan_archiving(seen, request.model(), request.folder()));
  control.record(core::EventType::kAssets, fmt::format("moving {} to {:.500}", request.model(), request.folder()));
  for (const v1::ArchiveRequest::Step step : {v1::ArchiveRequest::MOVE, v1::ArchiveRequest::DROP}) {
    order.set_step(step);
    for (const std::string& id : nodes) {
      const std::string name = control.read([&](const core::Cluster& it) { return it.node(id).node.name(); });
      if (!steps.contains(name) || steps.at(name) != step) continue;
      if (!fan_out(control, {{id, call}}, false, progress, sink)) return {};
      v1::NodeProgress& done = *std::ranges::find(*progress.mutable_nodes(), name, &v1::NodeProgress::node);
      order.mutable_index()->mutable_snapshots()->MergeFrom(done.archive().index().snapshots());
      done.mutable_archive()->clear_index();
    }
  }
  return {};
}

}  // namespace sparkd::daemon
