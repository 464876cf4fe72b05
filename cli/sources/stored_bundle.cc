#include "cli/sources/stored_bundle.h"

#include "cli/output/terminal.h"
#include "cli/sources/local_paths.h"
#include "cli/sources/mods.h"
#include "cli/sources/pasted.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "core/engine/registry.h"
#include "core/plan/amend.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

// A mod of --apply-mod.
struct GivenMod {
  v1::Blob blob;
  std::string reference;  // Empty if it is not known.
};
using GivenMods = std::vector<GivenMod>;

// Leaves the bundle with its recipe's own mods.
Result<GivenMods> take_given_mods(v1::Bundle& bundle) {
  const int own = std::min(bundle.mods_size(), static_cast<int>(TRY(core::parse_recipe(bundle)).mods.size()));
  GivenMods given;
  for (int index = own; index < bundle.mods_size(); ++index) {
    const auto& references = bundle.origin().mods();
    given.push_back({bundle.mods(index), index - own < references.size() ? references[index - own] : ""});
  }
  bundle.mutable_mods()->DeleteSubrange(own, bundle.mods_size() - own);
  bundle.mutable_origin()->clear_mods();
  return given;
}

void put_given_mods(const GivenMods& given, v1::Bundle& bundle) {
  for (const GivenMod& mod : given) {
    *bundle.add_mods() = mod.blob;
    bundle.mutable_origin()->add_mods(mod.reference);
  }
}

Result<GivenMod> read_given_mod(const std::string& reference, LoadedBundle& loaded) {
  const FoundMod found = TRY(find_given_mod(reference));
  std::string archive = TRY(pack_mod(found.path));
  GivenMod mod{{}, lasting_mod_reference(reference)};
  mod.blob.set_name(mod_name(reference));
  mod.blob.set_digest(platform::sha256_hex(archive));
  loaded.blobs[mod.blob.digest()] = std::move(archive);
  if (found.registry && !found.registry->trusted)
    loaded.untrusted.push_back(fmt::format("the mod @{}/{}", found.registry->name, mod.blob.name()));
  return mod;
}

Failure nothing_to_unset(const std::string& name, const v1::RunRequest& stored, const GivenMods& mods) {
  core::Strings names = core::settings_in(stored.bundle().options());
  for (const GivenMod& mod : mods) names.push_back(mod.blob.name());
  return bad_input(fmt::format("`{}` was never given to {}{}", name, stored.name(), core::did_you_mean(name, names)),
                   fmt::format("{}. What the recipe itself says can only be overridden, as with -o KEY=false",
                               names.empty() ? "it has no options" : "it has " + core::join(names, ", ")),
                   "--unset");
}

// 0.1.0 stored only the words that named the recipe.
Result<std::string> recipe_reference(const v1::RunRequest& stored) {
  const v1::Bundle& bundle = stored.bundle();
  if (bundle.recipe().empty()) return "";
  const std::string& source = bundle.recipe(0).source();
  const bool is_lasting = source.starts_with('@') || is_url(source) || lasting_path(source) == source;
  std::string reference = bundle.origin().reference().empty() && is_lasting ? source : bundle.origin().reference();
  const std::string remedy = fmt::format("name it: `sparkd update {} RECIPE`", stored.name());
  if (reference.empty())
    return bad_input(fmt::format("it is not known where the recipe of {} can be read again", stored.name()), remedy,
                     source);
  // A model's folder may have a quantisation after it.
  if (reference.starts_with('/') && !core::is_docker_run(reference) && !platform::exists(split_part(reference).first) &&
      !platform::exists(reference.substr(0, reference.rfind(':'))))
    return bad_input(fmt::format("the recipe of {} is no longer there", stored.name()),
                     remedy + ". `sparkd set` needs no file", reference);
  return reference;
}

// sparkrun's recipes take mods from spark-vllm-docker's registry without naming it.
Result<> refresh_registries(const v1::Bundle& bundle, const std::string& reference) {
  core::Strings references{reference};
  for (const v1::Document& document : bundle.recipe()) references.push_back(document.source());
  references.insert(references.end(), bundle.origin().mods().begin(), bundle.origin().mods().end());
  for (const core::Value& mod : TRY(core::parse_recipe(bundle)).mods)
    references.push_back(mod.text.starts_with('@') ? mod.text : "@eugr/");
  std::set<std::string> fetched;
  for (const Registry& registry : TRY(load_registries())) {
    const auto is_in_it = [&](const std::string& it) { return it.starts_with("@" + registry.name + "/"); };
    if (registry.url.empty() || std::ranges::none_of(references, is_in_it) || !fetched.insert(registry.url).second)
      continue;
    if (const Result<Registry> renewed = update_registry(registry.name); !renewed)
      warn(one_line(renewed.error()) + "; using the copy from last time");
  }
  return {};
}

Result<LoadedBundle> load_in(const Path& folder, const BundleSpec& spec) {
  std::error_code ignored;
  const Path before = std::filesystem::current_path(ignored);
  std::filesystem::current_path(folder, ignored);
  Result<LoadedBundle> loaded = load_bundle(spec, ModFiles::kPack);
  std::filesystem::current_path(before, ignored);
  return loaded;
}

}  // namespace

Result<LoadedBundle> change_bundle(const v1::RunRequest& stored, const BundleSpec& given, const core::Strings& unset) {
  LoadedBundle loaded{stored};
  TRY(resolve_again(loaded));
  const core::Options& known = TRY(core::find_engine(loaded.resolved.launch.engine()))->traits.options;
  v1::Bundle& bundle = *loaded.request.mutable_bundle();
  v1::RunOptions& options = *bundle.mutable_options();
  GivenMods mods = TRY(take_given_mods(bundle));
  for (const std::string& name : unset) {
    const auto is_it = [&](const GivenMod& it) { return it.blob.name() == mod_name(name); };
    if (!core::take_back(options, name, known) && (name.empty() || std::erase_if(mods, is_it) == 0))
      return nothing_to_unset(name, stored, mods);
  }
  if (given.node_count && given.node_count != loaded.resolved.launch.node_count()) {
    for (const char* name : {"tp", "tensor_parallel", "solo"}) core::take_back(options, name, known);
    if (std::cmp_less(options.nodes_size(), *given.node_count)) options.clear_nodes();
  }
  core::amend(options, given.options, known);
  for (const std::string& reference : given.mods) {
    const GivenMod mod = TRY(read_given_mod(reference, loaded));
    const auto earlier = std::ranges::find(mods, mod.blob.name(), [](const GivenMod& it) { return it.blob.name(); });
    (earlier != mods.end() ? *earlier : mods.emplace_back()) = mod;
  }
  put_given_mods(mods, bundle);
  TRY(resolve_again(loaded, given.node_count));
  return loaded;
}

Result<LoadedBundle> reload_bundle(const v1::RunRequest& stored, const std::string& recipe) {
  const std::string reference = recipe.empty() ? TRY(recipe_reference(stored)) : recipe;
  BundleSpec spec{reference, stored.name(), without_anchor(stored.bundle())};
  spec.model = {.force = stored.force()};
  v1::Bundle earlier = stored.bundle();
  TRY(refresh_registries(earlier, spec.recipe));
  GivenMods mods = TRY(take_given_mods(earlier));
  LoadedBundle loaded = TRY(load_in(recipe.empty() ? earlier.origin().folder() : ".", spec));
  for (GivenMod& mod : mods) {
    if (mod.reference.empty() || (mod.reference.starts_with('/') && !platform::exists(mod.reference))) {
      loaded.warnings.push_back(
          fmt::format("the mod {} is not found, and stays as it was; `sparkd set {} --apply-mod PATH` replaces it",
                      mod.blob.name(), stored.name()));
    } else {
      mod = TRY(read_given_mod(mod.reference, loaded));
    }
  }
  put_given_mods(mods, *loaded.request.mutable_bundle());
  TRY(resolve_again(loaded));
  return loaded;
}

}  // namespace sparkd::cli
