#include "core/recipe/sections.h"

namespace sparkd::core {
namespace {

Result<> read_node_limits(Reader& top, Recipe& recipe) {
  const std::string mode = lower(TRY(top.text("mode")).value_or("auto"));
  if (mode != "auto" && mode != "solo" && mode != "cluster")
    top.warn_unsupported({"mode"}, "it is auto, solo or cluster");
  recipe.min_nodes = TRY(top.count("min_nodes")).value_or(1);
  recipe.max_nodes = TRY(top.count("max_nodes"));
  if (TRY(top.flag("cluster_only")).value_or(false)) recipe.min_nodes = std::max(recipe.min_nodes, 2U);
  if (TRY(top.flag("solo_only")).value_or(false) || mode == "solo") recipe.max_nodes = 1;
  recipe.min_nodes = std::min(recipe.min_nodes, recipe.max_nodes.value_or(recipe.min_nodes));
  return {};
}

Result<> read_layout(Reader& top, Recipe& recipe) {
  Reader layout = TRY(top.map("layout"));
  const std::vector<const Value*> entries = layout.items("placements");
  recipe.pinned_nodes.resize(entries.size());
  for (size_t index = 0; index < entries.size(); ++index) {
    Reader entry = TRY(layout.open(*entries[index]));
    const std::string host = TRY(entry.text("host")).value_or("");
    const Strings ranks = TRY(entry.texts("ranks"));
    const size_t rank = ranks.empty() ? index : static_cast<size_t>(to_integer(ranks.front()).value_or(-1));
    if (host.empty() || ranks.size() > 1 || rank >= entries.size() || !recipe.pinned_nodes[rank].empty()) {
      return Reader::wrong(*entries[index], "a host with one rank of its own, counted from 0",
                           "{host: spark-1, ranks: [0]}");
    }
    recipe.pinned_nodes[rank] = printable(host);
    if (const Strings gpus = TRY(entry.texts("local_gpus")); !gpus.empty() && gpus != Strings{"0"}) {
      entry.warn_unsupported({"local_gpus"}, "a rank gets every GPU of its node");
    }
    TRY(entry.finish());
  }
  return layout.finish();
}

}  // namespace

Result<> read_placement(Reader& top, Recipe& recipe) {
  top.warn_unsupported({"scheduler"}, "sparkd takes the least used nodes, or those that --node names");
  TRY(read_node_limits(top, recipe));
  return read_layout(top, recipe);
}

}  // namespace sparkd::core
