#include "core/plan/resolve.h"

#include "core/model/names.h"
#include "core/model/tuned.h"
#include "core/plan/command.h"
#include "core/plan/download_dir.h"
#include "core/plan/images.h"
#include "core/plan/layers.h"
#include "core/plan/models.h"
#include "core/plan/variables.h"
#include "core/recipe/env_tokens.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

// The keys that variables use are noted apart, so that an override of one still reaches its flag.
Result<Environment> add_variables(MergedValues& merged, const v1::RunOptions& options, Resolved& resolved) {
  constexpr size_t kMaxBytes = size_t{1} << 20U;
  std::map<std::string, v1::Variable> variables;
  size_t bytes = 0;
  for (const auto& [name, value] : merged.env) {
    if (value.is_null()) continue;
    if (is_reserved_variable(name)) {
      resolved.warnings.push_back(
          fmt::format("{}: {} is not set: bash or sparkd keeps it for itself", value.place(), name));
      continue;
    }
    variables[name] = TRY(fill_config_tokens(name, value, merged.settings));
    bytes += variables[name].value().size();
    if (bytes > kMaxBytes)
      return bad_input("the variables are larger than the limit of 1 MiB",
                       "move long text into a file that a mod supplies", value.place());
  }
  merged.settings.tested.merge(std::exchange(merged.settings.used, {}));
  for (const v1::Variable& given : options.env()) (variables[given.name()] = given).clear_tokens();
  Environment env;
  for (const auto& [name, variable] : variables) {
    if (!is_variable_name(name) || contains(variable.value(), {"\0", 1})) {
      return bad_input(fmt::format("`{}` cannot be set as a variable", name),
                       "use letters, digits and underscores in its name");
    }
    if (is_reserved_variable(name)) {
      return bad_input(fmt::format("{} cannot be set: bash or sparkd keeps it for itself", name),
                       "give the variable another name", "-e");
    }
    if (variable.value().size() > kMaxCommandLength) return too_long(name);
    env[name] = variable.value();
    *resolved.launch.add_env() = variable;
  }
  return env;
}

Result<> add_sandbox(const LaunchBuilder& builder, const v1::RunOptions& options, const std::string& image,
                     Resolved& resolved) {
  v1::Sandbox& sandbox = *builder.launch.mutable_sandbox();
  sandbox = builder.recipe.sandbox;
  if (sandbox.executor() == v1::LOCAL) {
    if (!options.volumes().empty())
      builder.warnings.emplace_back("-v has no effect: the local executor has no container");
    sandbox.clear_image();
    return {};
  }
  for (const std::string& volume : options.volumes()) {
    const v1::Mount mount = TRY(at("-v", parse_mount(volume)));
    auto& mounts = *sandbox.mutable_mounts();
    const auto replaced = std::ranges::find(mounts, mount.target(), &v1::Mount::target);
    *(replaced != mounts.end() ? &*replaced : mounts.Add()) = mount;
  }
  // A bare command gets no image that the user did not name.
  sandbox.set_image(image.empty() && !builder.recipe.source.empty() ? builder.engine.traits.image : image);
  if (sandbox.image().empty())
    return bad_input("no image is named", "pass --image IMAGE or --executor local, or give the recipe a `container`",
                     builder.recipe.source);
  TRY(at(options.image().empty() ? builder.recipe.source : "--image", check_image_name(sandbox.image())));
  resolved.build_arguments = trace_image(builder.recipe, sandbox);
  resolved.build_branch = builder.recipe.build_branch;
  for (const v1::Setting& own : options.image().empty() ? builder.recipe.node_images : std::vector<v1::Setting>()) {
    TRY(at(builder.recipe.source, check_image_name(own.value())));
    *builder.launch.add_node_images() = own;
  }
  return {};
}

// The model and the runtime cache are prepared for the tokens that name them.
Result<> serve_tokens(const Recipe& recipe, const v1::RunOptions& options, v1::Launch& launch) {
  const RuntimeCache& cache = recipe.runtime_cache;
  launch.set_no_caches(options.no_caches() || !cache.enabled);
  bool wanted = cache.asked;
  for (const v1::Variable& variable : launch.env()) {
    const Strings tokens = launch_tokens(variable);
    if (has(tokens, "runtime_cache_dir") && launch.no_caches()) {
      return bad_input(fmt::format("{} names {{launch.runtime_cache_dir}}, but that cache is off", variable.name()),
                       "turn `runtime_cache` on, or leave out --no-cache-dirs", recipe.source);
    }
    wanted = wanted || has(tokens, "runtime_cache_dir") || contains(variable.value(), kRuntimeCache);
    if (has(tokens, "model_path") && served_model(launch) != nullptr) launch.mutable_models(0)->set_required(true);
  }
  for (const Hook& hook : recipe.before)
    wanted =
        wanted || contains(hook.step.text(), "SPARKRUN_RUNTIME_CACHE") || contains(hook.step.text(), kRuntimeCache);
  if (!wanted || launch.no_caches()) return {};
  std::string folder = cache.folder;
  if (cache.by_image) folder += "/" + name_from(launch.sandbox().image());
  if (cache.by_model) folder += "/" + name_from(launch.model());
  launch.set_runtime_cache(folder);
  return {};
}

Result<v1::Step> fill_hook(const Hook& hook, Settings& settings) {
  v1::Step step = hook.step;
  step.set_text(fill_known(step.text(), settings.texts(), &settings.used));
  if (step.text().size() > kMaxCommandLength) return too_long(step.name());
  return step;
}

Result<> add_hooks(const LaunchBuilder& builder, const v1::Bundle& bundle, Resolved& resolved) {
  constexpr size_t kMaxHooks = 200;
  const Recipe& recipe = builder.recipe;
  if (recipe.before.size() + recipe.after.size() + recipe.on_client.size() + bundle.mods().size() > kMaxHooks) {
    return bad_input(fmt::format("there are more than {} hooks and mods", kMaxHooks), "join some", recipe.source);
  }
  int copies = 0;
  for (const Hook& hook : recipe.before) {
    v1::Step& step = *builder.launch.add_before() = TRY(fill_hook(hook, builder.settings));
    if (step.kind() != v1::Step::COPY) continue;
    if (copies == bundle.copies_size())
      return bad_input("what the hook copies was not sent", "add it to the bundle", hook.copied.place());
    step.set_name(bundle.copies(copies).name());
    step.set_digest(bundle.copies(copies++).digest());
  }
  // From here on, {port} is the one that the engine really has.
  builder.settings.set("port", text_value(std::to_string(builder.launch.port())), Settings::Origin::kUser);
  for (const Hook& hook : recipe.after) *builder.launch.add_after() = TRY(fill_hook(hook, builder.settings));
  for (const Hook& hook : recipe.on_client) resolved.client_hooks.push_back(TRY(fill_hook(hook, builder.settings)));
  resolved.stop_after_hooks = recipe.stop_after_hooks;
  return {};
}

// Only the engine is turned away from the recipe's own folder. A mod may still fill that.
void force_tuned_folder(LaunchBuilder& builder) {
  const std::string& variable = builder.engine.traits.tuned_variable;
  const std::string setting = fmt::format(R"({}="$SPARKD_DIR/tuned")", variable);
  if (variable.empty()) return;
  if (contains(builder.command.text(), variable)) builder.command.prefix("env " + setting);
  builder.launch.add_prelude("export " + setting);
}

void add_tuned(const LaunchBuilder& builder, std::vector<v1::Blob> tuned, bool force_tuned) {
  const EngineTraits& traits = builder.engine.traits;
  std::erase_if(tuned, [&](const v1::Blob& it) { return is_for_sglang(it.name()) != traits.tuned_by_triton; });
  if (traits.tuned_variable.empty() || tuned.empty()) return;
  if (builder.env.contains(traits.tuned_variable) && !force_tuned) {
    builder.warnings.push_back(fmt::format(
        "the recipe sets its own {}, so the files from `sparkd tuned add` are not used", traits.tuned_variable));
    return;
  }
  builder.launch.mutable_tuned()->Assign(tuned.begin(), tuned.end());
  if (traits.tuned_by_triton)
    builder.warnings.push_back(
        fmt::format("with the files from `sparkd tuned add`, {} reads none of its own; --no-tuned leaves them out",
                    traits.display_name));
}

// spark-vllm-docker's drop-caches mod reports success even if it cannot write.
void warn_of_drop_caches(const v1::Launch& launch, Strings& warnings) {
  if (launch.sandbox().privileged() || std::ranges::count(launch.mods(), "drop-caches", &v1::Blob::name) == 0) return;
  warnings.emplace_back(
      "the mod drop-caches has no effect without privilege. sparkd frees the page cache during a load itself, and its "
      "mod drop-model-cache does so afterwards");
}

Result<> add_serving(const LaunchBuilder& builder, const v1::RunOptions& options, Resolved& resolved) {
  v1::Launch& launch = builder.launch;
  resolved.serving = builder.recipe.serving;
  resolved.job = builder.recipe.job;
  resolved.replicas = builder.recipe.replicas;
  if (resolved.serving.idle_timeout_s() > 0 && !resolved.serving.on_demand())
    resolved.warnings.emplace_back(
        "once it has been stopped as idle, no request starts it again unless it is --on-demand");
  if (options.selftest()) {
    resolved.serving = {};
    resolved.serving.set_selftest(true);
    resolved.serving.set_expose(v1::Serving::CLUSTER);
    resolved.serving.set_idle_timeout_s(900);  // In case its client is killed.
    resolved.replicas = 1;
  }
  if (options.hidden()) {
    resolved.serving = {};
    resolved.serving.set_hidden(true);
    resolved.serving.set_expose(v1::Serving::CLUSTER);
  }
  // Each replica takes the next of the nodes that are named.
  if (auto& nodes = *launch.mutable_pinned_nodes(); options.replica() > 1 && !nodes.empty())
    std::rotate(nodes.begin(),
                nodes.begin() + static_cast<int>(uint64_t{options.replica() - 1} * launch.node_count() % nodes.size()),
                nodes.end());
  launch.set_gateway_only(builder.recipe.gateway_only);
  const bool is_told = builder.engine.traits.host == launch.host() || contains(launch.command(), launch.host());
  if (!launch.gateway_only() || (launch.host() == "127.0.0.1" && is_told)) return {};
  return bad_input("`expose: gateway` needs to choose the address that the engine listens on",
                   "give the command `--host {host}`, and set no host of your own", builder.recipe.source);
}

// An error that names a line of the command, or nothing, is given the command's place in the recipe.
template <typename T>
Result<T> in_command(const Recipe& recipe, Result<T> result) {
  if (result || (!result.error().place.empty() && !result.error().place.starts_with("line "))) return result;
  std::string& place = result.error().place;
  const std::string command = recipe.command.is_null() ? recipe.source : recipe.command.place();
  place = command + (command.empty() || place.empty() ? "" : ", ") + place;
  return result;
}

Result<Resolved> resolve_recipe(const Recipe& recipe, const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned,
                                const v1::Inventory& node, bool force_tuned) {
  const v1::RunOptions& options = bundle.options();
  Resolved resolved{{}, recipe.warnings};
  v1::Launch& launch = resolved.launch;
  MergedValues merged = TRY(apply_layers(recipe, options, node, resolved.warnings));
  const Environment env = TRY(add_variables(merged, options, resolved));
  LaunchBuilder builder =
      TRY(in_command(recipe, build_command(recipe, options, env, merged.settings, launch, resolved.warnings)));
  TRY(add_sandbox(builder, options, merged.image, resolved));
  settle_download_dir(builder);
  TRY(at(recipe.source, place_models(builder, options.no_fetch())));
  launch.set_offline(options.offline());
  launch.mutable_prelude()->Add(recipe.prelude.begin(), recipe.prelude.end());
  TRY(in_command(recipe, builder.engine.finish(builder)));
  if (force_tuned) force_tuned_folder(builder);
  if (!recipe.command_prefix.empty()) builder.command.prefix(recipe.command_prefix);
  launch.set_command(builder.command.text());
  if (launch.command().size() > kMaxCommandLength) return in_command(recipe, Result<Resolved>(too_long("the command")));

  TRY(serve_tokens(recipe, options, launch));
  TRY(add_hooks(builder, bundle, resolved));
  builder.settings.use("port");
  if (!options.no_tuned() || force_tuned) add_tuned(builder, tuned, force_tuned);
  const std::string file = split(recipe.source, '/').back();
  launch.set_recipe_name(file.substr(0, file.rfind(".y")));
  *launch.mutable_readiness() = recipe.readiness;
  *launch.mutable_supervision() = recipe.supervision;
  *launch.mutable_mods() = bundle.mods();
  *launch.mutable_pinned_nodes() = options.nodes();
  if (options.nodes().empty())
    launch.mutable_pinned_nodes()->Assign(recipe.pinned_nodes.begin(), recipe.pinned_nodes.end());
  TRY(add_serving(builder, options, resolved));
  resolved.unused_overrides = warn_of_unused(builder);
  warn_of_drop_caches(launch, resolved.warnings);
  return resolved;
}

}  // namespace

Result<Resolved> resolve(const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned, const v1::Inventory& node,
                         bool force_tuned) {
  const Recipe recipe = TRY(parse_recipe(bundle));
  Result<Resolved> resolved = resolve_recipe(recipe, bundle, tuned, node, force_tuned);
  if (resolved) return resolved;
  // An error comes with no warnings, yet what is missing may only be misspelt.
  constexpr size_t kMaxHints = 3;
  for (size_t hint = 0; hint < std::min(recipe.keys.typos.size(), kMaxHints); ++hint)
    resolved.error().remedy += fmt::format(" (see also {})", recipe.keys.typos[hint]);
  return resolved;
}

}  // namespace sparkd::core
