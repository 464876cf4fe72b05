#include "cli/input/prompt.h"
#include "cli/input/user_files.h"
#include "cli/progress/replicas.h"
#include "cli/progress/waiting.h"
#include "cli/sources/pasted.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/trust.h"
#include "cli/verbs/verbs.h"
#include "core/cluster_file/cluster_file.h"
#include "core/gateway/alias.h"
#include "core/recipe/yaml.h"
#include "core/reconcile/serving.h"

namespace sparkd::cli {
namespace {

struct ApplyOptions : JsonOptions {
  ApplyOptions() { parameter_of(&file).count = Parameter::Count::kRequired; }

  Text file =
      text("--file,-f", "FILE", "A cluster file, llama-swap's configuration or a Compose file; - is standard input");
  Flag diff = flag("--diff,--dry-run", "Only show what would change");
  Flag prune = flag("--prune", "Remove the deployments and aliases that the file does not list");
  Flag yes = flag("--yes,-y", "Do not ask before --prune removes them");
  Flag trust = flag("--trust", "Run recipes and mods from URLs or untrusted registries without asking");
  Flag detach = detach_flag();
};

// What the file asks for, with every recipe and mod read.
struct Wanted {
  std::vector<LoadedBundle> deployments;
  std::vector<v1::Alias> aliases;
};

Result<LoadedBundle> load_entry(const core::ClusterFile::Deployment& entry, const Path& path) {
  DeployOptions options;
  if (!entry.recipe_text.empty()) {
    RecipeFile recipe{{}, path.filename()};
    recipe.document.set_source("its recipe");
    recipe.document.set_text(entry.recipe_text);
    options.chain = TRY(with_includes(std::move(recipe)));
  }
  options.rest = entry.arguments;
  for (const auto& [name, words] : entry.parameters) TRY(options.set(name, words));
  return load_deployment(options, ModFiles::kPack);
}

Result<Wanted> load_pasted(const RecipeFile& file, const core::Pasted& pasted) {
  std::ranges::for_each(pasted.warnings, warn);
  Wanted wanted{{}, pasted.aliases};
  for (const core::PastedRecipe& it : pasted.recipes) {
    BundleSpec spec{it.document.source()};
    spec.chain = {recipe_of_part(file, it, {})};
    wanted.deployments.push_back(TRY(load_bundle(spec, ModFiles::kPack)));
    wanted.deployments.back().request.set_may_sleep(!it.preloads);
  }
  return wanted;
}

Result<Wanted> read_file(const Path& path) {
  const std::string bytes = TRY(read_input(path == "-" ? "/dev/stdin" : path, 2 * core::kMaxYamlBytes));
  RecipeFile other{{}, path};
  other.document.set_source(path);
  other.document.set_text(bytes);
  if (path != "-") other.origin.set_reference(std::filesystem::absolute(path));
  if (const std::optional<core::Pasted> pasted = TRY(read_pasted_file(other, "", core::Parts::kAll)))
    return load_pasted(other, *pasted);
  const core::ClusterFile file = TRY(core::parse_cluster_file(bytes, path));
  // The paths in a cluster file are relative to the file's own folder.
  std::error_code ignored;
  const Path before = std::filesystem::current_path(ignored);
  std::filesystem::current_path(path.parent_path(), ignored);
  Wanted wanted{{}, file.aliases};
  for (const core::ClusterFile::Deployment& it : file.deployments) {
    Result<LoadedBundle> loaded = load_entry(it, path);
    if (!loaded) loaded.error().place = it.place + (loaded.error().place.empty() ? "" : ", " + loaded.error().place);
    wanted.deployments.push_back(TRY(std::move(loaded)));
    wanted.deployments.back().request.set_may_sleep(true);
  }
  std::filesystem::current_path(before, ignored);
  return wanted;
}

Result<ApplyItem> compare(const Client& client, const v1::ClusterStatus& status, const LoadedBundle& loaded) {
  ApplyItem difference{"deployment", loaded.request.name()};
  const size_t replicas = with_replicas(status, difference.name).size();
  v1::RunDiff::Action action = v1::RunDiff::NONE;
  for (uint32_t number = 1; number <= loaded.resolved.replicas; ++number) {
    v1::RunRequest request = loaded.request;
    request.set_name(core::replica_name(difference.name, number));
    if (number > 1) request.mutable_bundle()->mutable_options()->set_replica(number);
    const v1::RunDiff diff = TRY(at(request.name(), client.call(&Api::DiffRun, request)));
    if (action == v1::RunDiff::NONE) action = diff.action();
    for (const std::string& change : diff.changes()) {
      if (!core::has(difference.changes, change)) difference.changes.push_back(change);
    }
  }
  if (std::ranges::count(status.workloads(), difference.name, &v1::WorkloadStatus::name) > 0 &&
      replicas != loaded.resolved.replicas)
    difference.changes.push_back(fmt::format("replicas: {} -> {}", replicas, loaded.resolved.replicas));
  difference.action = difference.changes.empty() ? core::lower(v1::RunDiff::Action_Name(action)) : "update";
  return difference;
}

// The deployments and aliases that the file does not list come first.
Result<std::vector<ApplyItem>> compare(const Client& client, const Wanted& wanted, bool prune) {
  const v1::ClusterStatus status = TRY(client.status());
  const v1::GatewayStatus gateway = TRY(client.gateway());
  const char* surplus = prune ? "remove" : "unlisted";
  std::vector<ApplyItem> all;
  for (const v1::WorkloadStatus& it : status.workloads()) {
    const auto is_it = [&](const LoadedBundle& one) { return one.request.name() == it.name(); };
    if (it.serving().replica_of().empty() && std::ranges::none_of(wanted.deployments, is_it))
      all.push_back({"deployment", it.name(), surplus});
  }
  for (const v1::Alias& it : gateway.aliases()) {
    if (std::ranges::count(wanted.aliases, it.name(), &v1::Alias::name) == 0)
      all.push_back({"alias", it.name(), surplus});
  }
  for (const LoadedBundle& it : wanted.deployments) all.push_back(TRY(compare(client, status, it)));
  for (const v1::Alias& it : wanted.aliases) {
    const auto known = std::ranges::find(gateway.aliases(), it.name(), &v1::Alias::name);
    const core::Strings changes =
        known != gateway.aliases().end() ? core::describe_changes(*known, it) : core::Strings();
    all.push_back({"alias", it.name(),
                   known == gateway.aliases().end() ? "create"
                   : changes.empty()                ? "none"
                                                    : "update",
                   changes});
  }
  return all;
}

Result<> end_deployment(const Client& client, const std::string& name, bool remove) {
  const core::Strings names = with_replicas(TRY(client.status()), name);
  TRY(remove ? client.remove(name) : client.stop(name));
  for (const std::string& warning : TRY(await_end(client, names))) warn(warning);
  return {};
}

Result<> carry_out(const Client& client, const Wanted& wanted, const ApplyItem& item, const ApplyOptions& options) {
  if (item.action == "unlisted") return {};
  // An unlisted deployment's memory is needed now, but the deployment is deleted only once all else has worked.
  if (item.action == "remove") return item.kind == "alias" ? Result<>() : end_deployment(client, item.name, false);
  if (item.kind == "alias") {
    if (item.action != "none")
      TRY(client.call(&Api::SetAlias, *std::ranges::find(wanted.aliases, item.name, &v1::Alias::name)));
    return {};
  }
  const LoadedBundle& loaded =
      *std::ranges::find(wanted.deployments, item.name, [](const LoadedBundle& it) { return it.request.name(); });
  TRY(client.put_blobs(loaded.blobs));
  for (const Started& it : TRY(deploy(client, loaded, options.detach))) {
    if (it.workload.phase() == v1::Phase::READY && !options.detach && !it.intent.unchanged())
      TRY(run_post_commands(loaded.resolved, it.workload, options.json));
    if (!options.json && item.action != "none") print_outcomes({it}, false);
  }
  return {};
}

void print_differences(const std::vector<ApplyItem>& all) {
  const std::map<std::string, std::string> marks{
      {"create", "+"}, {"start", "+"}, {"update", "~"}, {"remove", "-"}, {"unlisted", "?"}};
  for (const ApplyItem& it : all) {
    if (it.action == "none") continue;
    print(fmt::format("{} {} {}: {}", marks.at(it.action), it.kind, it.name,
                      it.action == "unlisted" ? "not in the file; --prune removes it" : it.action));
    for (const std::string& change : it.changes) print("    " + change);
  }
  if (std::ranges::all_of(all, [](const ApplyItem& it) { return it.action == "none"; }))
    print("The cluster is as the file says.");
}

Result<> apply(const ApplyOptions& options) {
  const Wanted wanted = TRY(read_file(options.file));
  const bool acts = !options.diff;
  for (const LoadedBundle& it : wanted.deployments) {
    if (acts) TRY(confirm_untrusted(it, options.trust));
  }
  const Client client = TRY(acts ? find_controller(LocalCluster::kCreate) : find_controller());
  std::vector<ApplyItem> all = TRY(compare(client, wanted, options.prune));
  if (!options.json) print_differences(all);
  core::Strings going;
  for (const ApplyItem& item : all) {
    if (item.action == "remove") going.push_back(fmt::format("the {} {}", item.kind, item.name));
  }
  if (acts && !going.empty()) TRY(ask_to_delete(core::join(going, ", "), options.yes, options.json));
  core::Strings failed;
  for (ApplyItem& item : all) {
    const Result<> done = acts ? carry_out(client, wanted, item, options) : Result<>();
    if (done) continue;
    print_error(item.failure.emplace(done.error()));
    failed.push_back(item.name);
  }
  for (ApplyItem& item : all) {
    if (!acts || item.action != "remove") continue;
    if (!failed.empty()) {
      item.action = "unlisted";
      if (item.kind != "alias") warn(fmt::format("{0} is only stopped; `sparkd start {0}` brings it back", item.name));
    } else {
      TRY(item.kind == "alias"
              ? client.call(&Api::RemoveAlias, named<v1::Alias>(item.name)).map([](const auto& /*status*/) {})
              : end_deployment(client, item.name, true));
    }
  }
  if (options.json) print_json(all, acts);
  if (failed.empty()) return {};
  return fail(fmt::format("the file is applied, except for {}", core::join(failed, ", ")),
              "mend what is told above, and apply it again");
}

}  // namespace

Verb apply_verb() {
  return {"apply", "Bring about the deployments and aliases that a file lists", apply,
          "The file is like this:\n  deployments:\n    qwen: {recipe: qwen.yaml, tp: 2, on_demand: true, idle_timeout: "
          "30m}\n"
          "  aliases:\n    coding: {model: qwen, defaults: {temperature: 0.6}}"};
}

}  // namespace sparkd::cli
