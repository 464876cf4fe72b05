#include "cli/sources/bundle.h"

#include "cli/input/user_files.h"
#include "cli/sources/local_paths.h"
#include "cli/sources/mods.h"
#include "core/model/names.h"
#include "core/plan/planner.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

class BundleLoader {
 public:
  BundleLoader(std::vector<RecipeFile> chain, ModFiles files) : chain_(std::move(chain)), files_(files) {}

  Result<LoadedBundle> load(const v1::RunOptions& options, const core::Strings& given_mods) {
    v1::Bundle& bundle = *result_.request.mutable_bundle();
    *bundle.mutable_options() = options;
    for (const RecipeFile& recipe : chain_) {
      *bundle.add_recipe() = recipe.document;
      if (!recipe.trusted()) result_.untrusted.push_back(recipe.document.source());
      if (!recipe.needs_consent.empty()) result_.untrusted.push_back(recipe.needs_consent);
    }
    if (!chain_.empty()) {
      *bundle.mutable_origin() = chain_.front().origin;
      result_.warnings = chain_.front().warnings;
      result_.recipe = chain_.front();
    }
    std::error_code ignored;
    bundle.mutable_origin()->set_folder(original_path(std::filesystem::current_path(ignored)));
    for (const std::string& given : given_mods) bundle.mutable_origin()->add_mods(lasting_mod_reference(given));
    const core::Recipe recipe = TRY(core::parse_recipe(bundle));
    for (const core::Value& entry : recipe.mods) bundle.add_mods()->set_name(mod_name(entry.text));
    for (const std::string& given : given_mods) bundle.add_mods()->set_name(mod_name(given));
    std::vector<core::Value> copied;
    for (const core::Hook& hook : recipe.before) {
      if (hook.step.kind() == v1::Step::COPY) copied.push_back(hook.copied);
    }
    for (const core::Value& entry : copied) bundle.add_copies()->set_name(base_name(entry.text));
    result_.resolved = TRY(core::resolve(bundle, {}, core::ideal_sparks(1).front().inventory));
    if (anchor_model(result_.resolved.launch, chain_.empty() ? nullptr : &chain_.front(), bundle))
      result_.resolved = TRY(core::resolve(bundle, {}, core::ideal_sparks(1).front().inventory));
    std::ranges::copy(warn_of_paths(result_.resolved.launch), std::back_inserter(result_.warnings));
    if (files_ == ModFiles::kCheck) {
      for (const core::Value& entry : recipe.mods) note_missing(check_mod_exists(entry, origin_of(entry)));
      for (const std::string& given : given_mods) note_missing(check_given_mod_exists(given));
      return std::move(result_);
    }

    int index = 0;
    for (const core::Value& entry : recipe.mods)
      TRY(add_mod(TRY(find_mod(entry, origin_of(entry))), *bundle.mutable_mods(index++)));
    for (const std::string& given : given_mods) TRY(add_mod(TRY(find_given_mod(given)), *bundle.mutable_mods(index++)));
    index = 0;
    for (const core::Value& entry : copied)
      TRY(keep(TRY(pack_copy(entry, origin_of(entry))), *bundle.mutable_copies(index++)));
    warn_of_tuned_files();
    return std::move(result_);
  }

 private:
  const RecipeFile& origin_of(const core::Value& entry) const {
    return *std::ranges::find(chain_, *entry.source, [](const RecipeFile& it) { return it.document.source(); });
  }

  void note_missing(const Result<>& mod) {
    if (!mod) result_.missing_mods.push_back(mod.error());
  }

  Result<> keep(std::string archive, v1::Blob& blob) {
    constexpr size_t kMaxBytes = 1024 * platform::kMiB;
    bytes_ += archive.size();
    if (bytes_ > kMaxBytes)
      return bad_input("the mods together are larger than the limit of 1 GiB", "mount large files with -v",
                       blob.name());
    blob.set_digest(platform::sha256_hex(archive));
    result_.blobs[blob.digest()] = std::move(archive);
    return {};
  }

  Result<> add_mod(const FoundMod& mod, v1::Blob& blob) {
    if (mod.registry && !mod.registry->trusted)
      result_.untrusted.push_back(fmt::format("the mod @{}/{}", mod.registry->name, blob.name()));
    return keep(TRY(pack_mod(mod.path)), blob);
  }

  // sparkrun uses a registry's tuned files unasked, so its users expect that.
  void warn_of_tuned_files() {
    if (chain_.empty() || !chain_.front().registry || chain_.front().registry->tuning.empty()) return;
    const Path folder = chain_.front().registry->root / chain_.front().registry->tuning / "vllm";
    if (std::ranges::none_of(platform::list_folder(folder),
                             [](const std::string& it) { return it.ends_with(".json"); }))
      return;
    result_.warnings.push_back(fmt::format(
        "the registry has tuned MoE files, which are used only after `sparkd tuned add {}`", folder.native()));
  }

  const std::vector<RecipeFile> chain_;
  const ModFiles files_;
  LoadedBundle result_;
  size_t bytes_ = 0;
};

}  // namespace

Result<LoadedBundle> load_bundle(const BundleSpec& spec, ModFiles files) {
  if (spec.name) TRY(core::check_name(*spec.name, "deployment"));
  std::vector<RecipeFile> chain = spec.chain;
  v1::RunOptions options = spec.options;
  if (chain.empty() && spec.model && names_model(spec.recipe)) {
    // The model is sized for as many nodes as were asked for.
    const auto is_degree = [](const v1::Setting& it) { return it.key().ends_with("_parallel"); };
    if (spec.node_count && std::ranges::none_of(options.overrides(), is_degree)) {
      v1::Setting& degree = *options.add_overrides();
      degree.set_key("tensor_parallel");
      degree.set_value(std::to_string(*spec.node_count));
    }
    chain = TRY(recipe_for_model(spec.recipe, options, *spec.model));
  } else if (chain.empty() && !spec.recipe.empty()) {
    chain = TRY(load_recipe(spec.recipe));
  }
  const std::string own_name = chain.empty() ? "" : chain.front().name;
  LoadedBundle loaded = TRY(BundleLoader(std::move(chain), files).load(options, spec.mods));
  if (spec.node_count) TRY(resolve_again(loaded, spec.node_count));
  const v1::Launch& launch = loaded.resolved.launch;
  const std::string usual =
      core::name_from(spec.recipe.empty() ? base_name(launch.model().empty() ? launch.engine() : launch.model())
                                          : launch.recipe_name());
  loaded.request.set_name(spec.name.value_or(!own_name.empty() ? own_name : usual.empty() ? launch.engine() : usual));
  return loaded;
}

Result<> resolve_again(LoadedBundle& loaded, std::optional<uint32_t> node_count) {
  const v1::Inventory spark = core::ideal_sparks(1).front().inventory;
  v1::Bundle& bundle = *loaded.request.mutable_bundle();
  loaded.resolved = TRY(core::resolve(bundle, {}, spark));
  const uint32_t needed = loaded.resolved.launch.node_count();
  if (node_count.value_or(needed) == needed) return {};
  Failure failure =
      bad_input(fmt::format("these options need {}, and not {}", core::count_of(needed, "node"), *node_count),
                "leave out --nodes, or change --tp, --pp or --dp", "--nodes");
  if (std::ranges::count(bundle.options().overrides(), "tensor_parallel", &v1::Setting::key) > 0) return failure;
  // The other kinds of parallelism stay, and each takes its share of the nodes.
  v1::Setting& degree = *bundle.mutable_options()->add_overrides();
  degree.set_key("tensor_parallel");
  for (uint32_t ranks = *node_count; ranks > 0; --ranks) {
    if (*node_count % ranks != 0) continue;
    degree.set_value(std::to_string(ranks));
    Result<core::Resolved> resolved = at("--nodes", core::resolve(bundle, {}, spark));
    if (!resolved && ranks == *node_count) failure = Failure(resolved.error());
    if (!resolved || resolved->launch.node_count() != *node_count) continue;
    loaded.resolved = *std::move(resolved);
    return {};
  }
  return failure;
}

Result<v1::PlanReply> plan_for_ideal_sparks(const LoadedBundle& loaded) {
  const v1::Launch& launch = loaded.resolved.launch;
  std::vector<core::Host> hosts = core::ideal_sparks(launch.node_count());
  v1::PlanReply reply;
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    if (rank < launch.pinned_nodes_size()) hosts[rank].name = launch.pinned_nodes(rank);
    reply.add_nodes(hosts[rank].name);
  }
  *reply.mutable_launch() = launch;
  *reply.mutable_plan() = TRY(core::plan_attempt(
      launch, hosts, {loaded.request.name(), "GROUP", core::first_master_port(launch), "made for each start"}));
  for (const std::string& warning : loaded.resolved.warnings) reply.mutable_plan()->add_warnings(warning);
  return reply;
}

}  // namespace sparkd::cli
