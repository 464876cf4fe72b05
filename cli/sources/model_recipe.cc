#include "cli/sources/model_recipe.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "cli/connection/find_controller.h"
#include "cli/sources/model_files.h"
#include "cli/sources/registry_match.h"
#include "core/assets/asset.h"
#include "core/derive/offer.h"
#include "core/model/image.h"
#include "core/model/names.h"
#include "core/recipe/json.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

// People paste the address of a model's page.
std::string without_hub_prefix(const std::string& reference) {
  static const RE2 page(R"((?:hf://|(?:https://)?(?:huggingface|hf)\.co/)([^/]+/[^/]+?))"
                        R"((?:/|/tree/main/?|/(?:blob|resolve)/main/(?:.*/)?([^/]+)\.gguf(?:\?.*)?)?)");
  std::string name = reference;
  if (std::string file; RE2::FullMatch(reference, page, &name, &file) && !file.empty()) name += ":" + file;
  return name;
}

// A model on this machine: FOLDER[:QUANTIZATION], or a GGUF file.
struct LocalModel {
  Path path;
  std::string quantization;
};

std::optional<LocalModel> local_model(const std::string& reference) {
  const auto whole = [](const Path& path) {
    std::error_code ignored;
    return (std::filesystem::absolute(path, ignored) / "").lexically_normal().parent_path();
  };
  if (platform::is_folder(reference) || (reference.ends_with(".gguf") && platform::exists(reference)))
    return LocalModel{whole(reference)};
  const size_t colon = reference.rfind(':');
  if (colon == std::string::npos || !platform::is_folder(reference.substr(0, colon))) return std::nullopt;
  return LocalModel{whole(reference.substr(0, colon)), reference.substr(colon + 1)};
}

class ModelRecipeMaker {
 public:
  ModelRecipeMaker(const v1::RunOptions& options, const ModelOptions& how, std::optional<Client> client)
      : options_(options), how_(how), client_(std::move(client)), hub_(hub_reader(client_, is_offline(options))) {}

  Result<std::vector<RecipeFile>> for_folder(const LocalModel& local) {
    const bool is_file = !platform::is_folder(local.path);
    const Path folder = is_file ? local.path.parent_path() : local.path;
    core::ModelFiles files = TRY(open_folder(folder));
    v1::Model wanted;
    wanted.set_served(true);
    wanted.set_quantization(local.quantization);
    if (is_file) files.manifest = core::only_gguf(files.manifest, local.path.filename());
    core::RecipeInputs inputs{.metadata = TRY(core::read_metadata(files, wanted))};
    TRY(at(folder, core::check_whole(files, inputs.metadata)));
    inputs.model = inputs.metadata.gguf_file.empty() ? folder : folder / inputs.metadata.gguf_file;
    if (!inputs.metadata.projector.empty()) inputs.projector = folder / inputs.metadata.projector;
    const core::Strings cached = core::cached_names_in(local.path);
    inputs.served_name = !cached.empty()
                             ? cached.front()
                             : core::name_from((is_file ? local.path.stem() : local.path.filename()).native());
    origin_.set_reference(local.path.native() + (local.quantization.empty() ? "" : ":" + local.quantization));
    TRY(find_nodes());
    return derive(files, inputs, nullptr);
  }

  Result<std::vector<RecipeFile>> for_repository(v1::Model model) {
    for (const v1::Setting& it : options_.overrides()) {
      if (it.key() == "model_revision" || it.key() == "revision") model.set_revision(it.value());
    }
    TRY(core::check_revision(model.revision()));
    model.set_served(true);
    model.set_consolidated(true);
    origin_.set_reference(name_of(model));
    const Result<core::ModelFiles> files = open(model);
    found_nothing_ = !files && model.revision().empty();
    const Result<core::ModelMetadata> metadata =
        files.and_then([&](const core::ModelFiles& it) { return core::read_metadata(it, model); });
    // A registry's recipe needs no metadata, but a misspelt name must not start a cluster.
    if (!files && files.error().kind == Error::Kind::kBadInput) return Failure(files.error());
    TRY(find_nodes());
    const core::ModelMetadata known = metadata.value_or(core::ModelMetadata());
    if (auto own = find_own_recipe(model, known, offer_.nodes, options_, warnings_))
      return adopt(name_of(model), *std::move(own), known);
    core::RecipeInputs inputs{.model = name_of(model), .metadata = TRY(metadata)};
    return derive(*files, inputs, &hub_);
  }

  bool found_nothing() const { return found_nothing_; }

 private:
  static bool is_offline(const v1::RunOptions& options) {
    return options.offline() ||
           core::text_value(platform::environment_variable("HF_HUB_OFFLINE").value_or("")).truthy();
  }

  static std::string name_of(const v1::Model& model) {
    return model.repository() + (model.quantization().empty() ? "" : ":" + model.quantization());
  }

  // ORG/NAME:QUANTIZATION may mean a repository beside ORG/NAME. `model` becomes what was found.
  Result<core::ModelFiles> open(v1::Model& model) {
    Result<core::ModelFiles> files = core::open_repository(hub_, model.repository(), model.revision());
    if (!files && files.error().kind == Error::Kind::kUnavailable) {
      if (std::optional<core::ModelFiles> cached = open_cached(model)) return *cached;
    }
    model.set_repository(TRY(files).name);
    if (model.quantization().empty() || !core::gguf_quantizations(files->manifest).empty()) return files;
    for (const std::string& ending :
         {model.quantization(), boost::to_upper_copy(model.quantization()), std::string("GGUF")}) {
      Result<core::ModelFiles> beside = core::open_repository(hub_, fmt::format("{}-{}", files->name, ending));
      if (!beside) continue;
      model.set_repository(beside->name);
      if (core::gguf_quantizations(beside->manifest).empty()) model.clear_quantization();
      model.set_gguf(!model.quantization().empty());
      return beside;
    }
    return files;
  }

  Result<> find_nodes() {
    if (!client_ && how_.starts_cluster) client_ = TRY(find_controller(LocalCluster::kCreate));
    if (client_) {
      offer_ = TRY(core::offer_of(TRY(client_->status()), options_));
    } else {
      offer_.nodes.resize(how_.assumed_nodes.value_or(core::kMaxRanks));
    }
    return {};
  }

  std::vector<RecipeFile> adopt(const std::string& name, RegistryMatch match, const core::ModelMetadata& metadata) {
    origin_.set_summary(fmt::format("The recipe is {}, which is for this very model", match.found.reference));
    origin_.set_weight_bytes(metadata.weight_bytes);
    RecipeFile own{.origin = origin_, .written = true};
    own.document.set_source(name);
    own.document.set_text(fmt::format("include: {}\n{}", core::json_text(core::text_value(match.found.reference)),
                                      metadata.parsers.has_tools ? "sparkd: {tool_check: true}\n" : ""));
    const auto trusts_code = [](const std::string& it) {
      return core::contains(core::replace_all(it, "_", "-"), "trust-remote-code");
    };
    const bool asked = std::ranges::any_of(options_.args(), trusts_code) ||
                       std::ranges::any_of(options_.overrides(), trusts_code, &v1::Setting::key);
    if (trusts_code(match.found.launch.command()) && !asked &&
        (metadata.shape.has_own_code || metadata.weight_bytes == 0))
      own.needs_consent = fmt::format("the Python code of {}, which --trust-remote-code runs", name);
    match.chain.insert(match.chain.begin(), std::move(own));
    return std::move(match.chain);
  }

  Result<core::Sizing> size(const core::ModelFiles& files, const core::ModelMetadata& model, const core::ReadHub* hub) {
    const core::SizeWishes wishes = TRY(core::wishes_in(options_, !model.gguf_file.empty()));
    if (const uint32_t ranks = wishes.tensor_parallel;
        ranks > 0 && model.gguf_file.empty() && model.shape.heads % ranks != 0 && !how_.force)
      return bad_input(
          fmt::format("the model's {} attention heads cannot be divided among {} ranks", model.shape.heads, ranks),
          fmt::format("leave out --tp, or pass --tp 1 --pp {}", ranks), files.name);
    if (const std::optional<core::Sizing> fitting = core::choose_size(model, offer_.nodes, wishes)) return *fitting;
    if (how_.force) return core::largest_size(model, offer_.nodes, wishes);
    Error error = core::explain_misfit(model, offer_.nodes, wishes);
    core::Strings remedies{error.remedy, offer_.left_out};
    const core::Strings smaller = core::choose_size(model, offer_.nodes, {})
                                      ? core::Strings()
                                      : core::smaller_quantizations(hub, files, model, offer_.nodes);
    if (!smaller.empty())
      remedies.push_back("a smaller quantization fits as things are: " + core::join(smaller, ", or "));
    remedies.insert(remedies.end(), warnings_.begin(), warnings_.end());
    std::erase(remedies, "");
    remedies.emplace_back("--force tries it regardless");
    return bad_input(error.cause, core::join(remedies, "; "), files.name);
  }

  Result<std::vector<RecipeFile>> derive(const core::ModelFiles& files, core::RecipeInputs& inputs,
                                         const core::ReadHub* hub) {
    const core::ModelShape& shape = inputs.metadata.shape;
    inputs.size = TRY(size(files, inputs.metadata, hub));
    inputs.settings = offer_.settings;
    RecipeFile own{.written = true};
    origin_.set_summary("The recipe is derived from the model's own files");
    origin_.set_weight_bytes(inputs.metadata.weight_bytes);
    const bool may_borrow = inputs.metadata.gguf_file.empty() && inputs.size.node.has_gpu && options_.image().empty() &&
                            core::default_image(offer_.settings, "vllm_image").empty();
    if (std::optional<RegistryMatch> match = may_borrow ? find_relative(hub_, files.name, shape) : std::nullopt) {
      origin_.set_summary(
          fmt::format("The recipe is adapted from {}, which is for the same architecture and quantization",
                      match->found.reference));
      // The mods are looked for where that recipe's are.
      own.file = match->chain.front().file;
      own.registry = match->chain.front().registry;
      if (!std::ranges::all_of(match->chain, &RecipeFile::trusted)) own.needs_consent = match->found.reference;
      inputs.relative = std::move(match->found);
    } else if (core::has(core::Strings{"mlx", "exl2", "exl3"}, shape.quantization) && options_.image().empty()) {
      return bad_input(fmt::format("the model is quantized with {}, which vLLM does not read", shape.quantization),
                       "use one in FP8, NVFP4, AWQ or GGUF, or pass an --image that reads it", files.name);
    }
    const core::DerivedRecipe recipe = core::derive_recipe(inputs);
    own.document.set_source(inputs.served_name.empty() ? inputs.model : inputs.served_name);
    own.document.set_text(recipe.text);
    own.origin = origin_;
    own.origin.mutable_choices()->Assign(recipe.choices.begin(), recipe.choices.end());
    own.warnings = warnings_;
    own.warnings.insert(own.warnings.end(), recipe.warnings.begin(), recipe.warnings.end());
    return std::vector{own};
  }

  const v1::RunOptions& options_;
  const ModelOptions& how_;
  std::optional<Client> client_;
  const core::ReadHub hub_;
  core::Offer offer_;
  v1::Origin origin_;
  core::Strings warnings_;
  bool found_nothing_ = false;
};

Result<std::optional<Client>> cluster_to_ask(const ModelOptions& how) {
  if (how.assumed_nodes) return std::nullopt;
  const Result<Client> client = find_controller(how.starts_cluster ? LocalCluster::kResume : LocalCluster::kLeave);
  if (client) return *client;
  if (platform::environment_variable("SPARKD_SOCKET") || platform::environment_variable("SPARKD_HOST"))
    return Failure(client.error());
  return std::nullopt;
}

}  // namespace

bool names_model(const std::string& reference) {
  static const RE2 file_name(R"((?i).*\.(ya?ml|json|sh|txt))");
  if (without_hub_prefix(reference) != reference) return true;
  if (reference.ends_with(".gguf")) return platform::exists(reference);
  const bool is_id = core::contains(reference, "/") && core::parse_repository(reference) &&
                     !RE2::FullMatch(reference, file_name) && !reference.starts_with("recipes/");
  return (is_id || local_model(reference)) && unknown_recipe_hint(reference);
}

Result<std::vector<RecipeFile>> recipe_for_model(const std::string& reference, const v1::RunOptions& options,
                                                 const ModelOptions& how) {
  const std::optional<LocalModel> local = local_model(reference);
  const std::optional<v1::Model> model = core::parse_repository(without_hub_prefix(reference));
  if (!local && !model) return bad_input("this is not the name of a model", "write it as ORG/NAME", reference);
  ModelRecipeMaker maker(options, how, TRY(cluster_to_ask(how)));
  Result<std::vector<RecipeFile>> chain = local ? maker.for_folder(*local) : maker.for_repository(*model);
  if (!chain && !local && maker.found_nothing())
    chain.error().remedy += ". Nor is there a recipe of this name" + unknown_recipe_hint(reference).value_or("");
  return chain;
}

}  // namespace sparkd::cli
