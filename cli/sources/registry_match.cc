#include "cli/sources/registry_match.h"

#include "cli/sources/catalog.h"
#include "core/admission/demand.h"
#include "core/assets/asset.h"
#include "core/engine/registry.h"
#include "core/fabric/network.h"

namespace sparkd::cli {
namespace {

constexpr std::string_view kShipped = "@sparkd/";

// The shipped recipes in folders are for machines with no GPU, or are jobs.
std::vector<RecipeRow> recipes_for_sparks() {
  std::vector<RecipeRow> rows = all_recipes(false).value_or(std::vector<RecipeRow>());
  std::erase_if(rows, [](const RecipeRow& it) {
    const std::string shipped = it.name.starts_with(kShipped) ? it.name.substr(kShipped.size()) : "";
    return !it.name.starts_with('@') || core::contains(shipped, "/") || shipped == "selftest";
  });
  return rows;
}

Result<RegistryMatch> load_match(const std::string& reference, const v1::RunOptions& options) {
  RegistryMatch match{{reference}, TRY(load_recipe(reference))};
  v1::Bundle bundle;
  *bundle.mutable_options() = options;
  for (const RecipeFile& file : match.chain) *bundle.add_recipe() = file.document;
  match.found.recipe = TRY(core::parse_recipe(bundle));
  for (const core::Hook& hook : match.found.recipe.before) {
    if (hook.step.kind() == v1::Step::COPY) bundle.add_copies();
  }
  if (match.found.recipe.job) return bad_input("it is a job");
  match.found.launch = TRY(core::resolve(bundle, {}, core::ideal_sparks(1).front().inventory)).launch;
  return match;
}

Result<> check_suits(const v1::Launch& launch, const core::ModelMetadata& model,
                     const std::vector<core::OfferedNode>& nodes) {
  if (launch.node_count() > nodes.size()) return fail("it needs " + core::count_of(launch.node_count(), "node"));
  if (!launch.sandbox().image_advice().empty()) return fail("its image must be built first");
  if (!std::ranges::all_of(nodes, &core::OfferedNode::has_gpu)) return fail("it is for a GPU");
  // A table that stays on disk makes the files' size say nothing.
  const core::Engine& engine = *TRY(core::find_engine(launch.engine()));
  if (core::demand_of(engine, launch, TRY(engine.parse(launch.command()))).leaves_on_disk()) return {};
  if (model.weight_bytes == 0 || core::suits_every_node(model, nodes, TRY(core::wishes_of(launch)))) return {};
  return fail("it needs more memory");
}

bool is_trusted(const RegistryMatch& match) {
  return std::ranges::all_of(match.chain, &RecipeFile::trusted);
}

// Counts the parts of `name`, between dashes, that `other` has too.
ptrdiff_t likeness(const std::string& name, const std::string& other) {
  const auto parts = [](const std::string& it) {
    return core::split(core::lower(core::replace_all(core::replace_all(it, "/", "-"), "_", "-")), '-');
  };
  const core::Strings others = parts(other);
  return std::ranges::count_if(parts(name), [&](const std::string& it) { return core::has(others, it); });
}

bool is_same_kind(const core::ReadHub& hub, const v1::Model& other, const core::ModelShape& shape) {
  if (core::architecture_of(hub, other.repository()) != shape.architecture) return false;
  const Result<core::ModelMetadata> metadata =
      core::open_repository(hub, other.repository()).and_then([&](const auto& files) {
        return core::read_metadata(files, other);
      });
  return metadata && metadata->shape.quantization == shape.quantization;
}

}  // namespace

std::optional<RegistryMatch> find_own_recipe(const v1::Model& model, const core::ModelMetadata& metadata,
                                             const std::vector<core::OfferedNode>& nodes, const v1::RunOptions& options,
                                             core::Strings& passed_over) {
  const auto rank = [](const RegistryMatch& it) {
    return std::tuple(it.found.reference.starts_with(kShipped), it.found.launch.node_count(), !is_trusted(it),
                      it.found.reference.size());
  };
  std::optional<RegistryMatch> best;
  for (const RecipeRow& row : recipes_for_sparks()) {
    const v1::Model named = core::parse_repository(row.model).value_or(v1::Model());
    if (core::lower(named.repository()) != core::lower(model.repository()) ||
        (!model.quantization().empty() && core::lower(named.quantization()) != core::lower(model.quantization())))
      continue;
    Result<RegistryMatch> match = load_match(row.name, options);
    const Result<> suits =
        match.and_then([&](const RegistryMatch& it) { return check_suits(it.found.launch, metadata, nodes); });
    if (!suits) passed_over.push_back(fmt::format("{} is for this model, but {}", row.name, suits.error().cause));
    if (suits && (!best || rank(*match) < rank(*best))) best = *std::move(match);
  }
  return best;
}

// Each model costs a request, so only those with the most similar names are asked about.
std::optional<RegistryMatch> find_relative(const core::ReadHub& hub, const std::string& name,
                                           const core::ModelShape& shape) {
  constexpr size_t kMostAsked = 12;
  std::vector<RecipeRow> rows = recipes_for_sparks();
  std::ranges::stable_sort(rows, std::greater(), [&](const RecipeRow& it) { return likeness(name, it.model); });
  std::map<std::string, bool> asked;
  for (const RecipeRow& row : shape.architecture.empty() ? std::vector<RecipeRow>() : rows) {
    const std::optional<v1::Model> other = core::parse_repository(row.model);
    if (!other || other->gguf() || row.name.starts_with(kShipped) ||
        (asked.size() == kMostAsked && !asked.contains(row.model)))
      continue;
    Result<RegistryMatch> match = load_match(row.name, {});
    if (!match || !core::can_lend(match->found)) continue;
    if (!asked.contains(row.model)) asked[row.model] = is_same_kind(hub, *other, shape);
    if (asked[row.model]) return *std::move(match);
  }
  return std::nullopt;
}

}  // namespace sparkd::cli
