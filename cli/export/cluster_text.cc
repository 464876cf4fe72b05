#include "cli/export/cluster_text.h"

#include <fmt/core.h>

#include "core/recipe/json.h"

namespace sparkd::cli {

std::string cluster_text(const std::vector<ExportedDeployment>& deployments, const std::vector<v1::Alias>& aliases) {
  const auto in_quotes = [](const std::string& it) { return core::json_text(core::text_value(it)); };
  std::string text = fmt::format("# Exported by `sparkd export --all`.\nversion: 1\ndeployments:{}\n",
                                 deployments.empty() ? " {}" : "");
  for (const ExportedDeployment& it : deployments) {
    text += fmt::format("  {}:\n", in_quotes(it.name));
    core::Strings nodes = it.nodes;
    for (std::string& node : nodes) node = in_quotes(node);
    if (!nodes.empty()) text += fmt::format("    nodes: [{}]\n", core::join(nodes, ", "));
    text += "    recipe:\n";
    const core::Strings lines = core::split(it.recipe, '\n');
    // The first line says that it was exported, and the last is empty.
    for (size_t at = 1; at + 1 < lines.size(); ++at) text += (lines[at].empty() ? "" : "      ") + lines[at] + "\n";
  }
  if (!aliases.empty()) text += "aliases:\n";
  for (const v1::Alias& it : aliases) {
    core::Strings members;
    for (const auto& [key, value] :
         {std::pair("model", it.model()), {"url", it.url()}, {"api_key_secret", it.api_key_secret()}}) {
      if (!value.empty()) members.push_back(fmt::format("{}: {}", key, in_quotes(value)));
    }
    if (!it.defaults().empty()) members.push_back("defaults: " + it.defaults());
    if (!it.forced().empty()) members.push_back("force: " + it.forced());
    text += fmt::format("  {}: {{{}}}\n", in_quotes(it.name()), core::join(members, ", "));
  }
  return text;
}

}  // namespace sparkd::cli
