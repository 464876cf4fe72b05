#include "core/plan/node_count.h"

namespace sparkd::core {

Result<uint32_t> count_nodes(const LaunchBuilder& builder) {
  const uint32_t count = TRY(builder.engine.node_count(builder));
  if (count > kMaxRanks)
    return bad_input(fmt::format("the command needs {} nodes", count), fmt::format("use at most {}", kMaxRanks));
  if (count > 1 && !builder.engine.traits.multi_node) {
    return bad_input(
        fmt::format("sparkd runs the engine {} on one node only, and this needs {}", builder.engine.traits.display_name,
                    count),
        builder.recipe.min_nodes > 1 ? "use a recipe for one node, or one for vLLM or SGLang" : "pass --solo");
  }
  return count;
}

Result<> fit_node_limits(LaunchBuilder& builder, const v1::RunOptions& options) {
  const Recipe& recipe = builder.recipe;
  if (options.solo() && recipe.min_nodes > 1) {
    return bad_input(fmt::format("the recipe runs on at least {} nodes", recipe.min_nodes),
                     "leave out --solo, or change the recipe's `cluster_only` and `min_nodes`");
  }
  LaunchBuilder whole = builder;
  whole.command.append({options.args().begin(), options.args().end()});
  const uint32_t count = TRY(builder.engine.node_count(whole));
  const uint32_t allowed = std::clamp(
      count, recipe.min_nodes, options.solo() ? 1 : recipe.max_nodes.value_or(std::max(count, recipe.min_nodes)));
  if (count == allowed) return {};

  const std::string limit = fmt::format("{} on at {} {}", options.solo() ? "--solo runs" : "the recipe runs",
                                        count < allowed ? "least" : "most", count_of(allowed, "node"));
  const Strings degrees{"pipeline_parallel", "data_parallel", "ep_size", "prefill_context_parallel_size",
                        "tensor_parallel"};
  const auto from_user = [&](const std::string& key) {
    return builder.settings.from_user(key) && (count < allowed || builder.settings.peek(key)->text != "1");
  };
  if (std::ranges::any_of(degrees, from_user) || count != TRY(builder.engine.node_count(builder))) {
    const std::string cause = fmt::format("{}, and these options need {}", limit, count);
    if (options.solo()) return bad_input(cause, "leave out --solo, or the options that need more", "--solo");
    return bad_input(cause,
                     fmt::format("use --tp {}, or change the recipe's {}", allowed,
                                 count < allowed ? "`cluster_only` and `min_nodes`" : "`solo_only` and `max_nodes`"));
  }
  for (const std::string& key : degrees) {
    const std::string wanted = key == degrees.back() ? std::to_string(allowed) : "1";
    if (builder.read(key).value_or("1") != wanted) builder.write(key, wanted);
  }
  if (allowed > 1) builder.warnings.push_back(fmt::format("{}, so it runs at TP {}", limit, allowed));
  return {};
}

}  // namespace sparkd::core
