#include "cli/output/maintenance_json.h"
#include "cli/progress/transfers.h"
#include "cli/verbs/verbs.h"
#include "core/assets/asset.h"

namespace sparkd::cli {
namespace {

struct ArchiveOptions : JsonOptions {
  Text model = required("MODEL", "ORG/NAME");
  Text folder = text("--to", "DIR", "A folder on the NAS or the disk, as the nodes have it mounted");
  List nodes = comma_list("--node", "NAME", "Only from this node; repeatable");
  Number node_count = nodes_option(nodes, {1, 1'000'000}, "Only from these nodes: NAME,NAME");
};

Result<> archive(const ArchiveOptions& options) {
  if (options.folder.empty()) return bad_input("no folder is named", "write `sparkd model archive MODEL --to DIR`");
  if (options.node_count) return bad_input("a number does not say which nodes are meant", "write --nodes NAME,NAME");
  Path folder = std::filesystem::absolute(options.folder).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  v1::ArchiveModelRequest request;
  request.set_model(options.model);
  request.set_folder(folder);
  request.mutable_nodes()->Assign(options.nodes.begin(), options.nodes.end());
  const v1::ClusterProgress progress = TRY(follow_archiving(TRY(find_controller(LocalCluster::kResume)), request));
  if (options.json) print_json_archive(request, progress);
  TRY(check_nodes(progress));
  core::Strings freed;
  bool has_other_disk = false;
  for (const v1::NodeProgress& node : progress.nodes()) {
    has_other_disk = has_other_disk || node.archive().folder() == v1::ArchiveReply::OTHER_DISK;
    if (const auto bytes = static_cast<double>(node.archive().freed_bytes()); bytes > 0)
      freed.push_back(fmt::format("{} on {}", core::size_text(bytes), node.node()));
  }
  std::ranges::sort(freed);
  if (!has_other_disk) warn(fmt::format("{} is on the node's own disk; is the other one mounted?", folder.native()));
  if (!options.json)
    print(fmt::format("{} is archived in {}. {}Its next start brings it back.", options.model, folder.native(),
                      freed.empty() ? "" : fmt::format("The cache has given up {}. ", core::join(freed, " and "))));
  return {};
}

}  // namespace

Verb model_archive_verb() {
  return {"archive", "Move a model to a NAS or a USB disk, from where a start brings it back", archive,
          "The nodes delete their copies only once the archive has been read back and verified.\n"
          "Ctrl-C stops it, and the same command goes on from there."};
}

}  // namespace sparkd::cli
