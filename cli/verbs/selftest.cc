#include <set>

#include "cli/input/user_files.h"
#include "cli/progress/transfers.h"
#include "cli/progress/waiting.h"
#include "cli/selftest/steps.h"
#include "cli/selftest/workload.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/trust.h"
#include "cli/verbs/verbs.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

struct SelftestOptions : RecipeOptions {
  SelftestOptions() {
    omit({&name, &tp, &pp, &dp, &solo, &executor, &launch_script, &master_port, &no_fetch, &no_cache_dirs, &no_tuned});
    parameter_of(&recipe).help = "A vLLM recipe with a small chat model (default: Qwen2.5 0.5B)";
    parameter_of(&image).help = "Use this image (default: that of a vLLM deployment, or else the recipe's)";
    parameter_of(&nodes).help = "Run the model on this node; give two";
  }

  OptionalText output = option("--output", "FILE", "Where the report goes (default: sparkd-selftest.md)");
  Flag json = json_flag();
};

// An image that the nodes have already saves a download of some 20 GB, and is the one that the owner relies on.
Result<std::string> image_in_use(const Client& client, const v1::ClusterStatus& status) {
  for (const bool must_serve : {true, false}) {
    for (const v1::WorkloadStatus& it : status.workloads()) {
      if (!it.engine().starts_with("vllm") || it.serving().selftest() || (must_serve && it.phase() != v1::Phase::READY))
        continue;
      const v1::History history = TRY(client.history(it.name()));
      for (const v1::History::Entry& entry : history.revisions()) {
        if (entry.current() && entry.outcome().ready_unix_ms() > 0 && entry.launch().sandbox().executor() == v1::DOCKER)
          return entry.launch().sandbox().image();
      }
    }
  }
  return "";
}

// How many different images the nodes have under this name.
Result<size_t> count_images(const Client& client, const std::string& name) {
  v1::MaintainAssetsRequest request;
  request.mutable_order()->set_images(true);
  const v1::ClusterProgress listed = TRY(follow_maintenance(client, request));
  std::set<std::string> identities;
  for (const v1::NodeProgress& node : listed.nodes()) {
    for (const v1::Item& image : node.items()) {
      const core::Strings tags = core::words_of(image.name());
      if (core::has(tags, name) || core::has(tags, name + ":latest")) identities.insert(image.version());
    }
  }
  return identities.size();
}

Result<SelftestSetup> load_selftest(const SelftestOptions& options, const Client& client) {
  const v1::ClusterStatus status = TRY(client.status());
  const v1::WorkloadStatus earlier = find_workload(status, TestWorkload::kName);
  if (!earlier.name().empty() && !earlier.serving().selftest())
    return bad_input(earlier.name() + " is a name that the self-test needs", "remove what has it");
  if (!earlier.name().empty() &&
      !core::has(std::array{v1::Phase::STOPPED, v1::Phase::FAILED, v1::Phase::SUCCEEDED}, earlier.phase()))
    return fail("another self-test is under way", fmt::format("wait for it, or run `sparkd rm {}`", earlier.name()));

  if (options.node_count > 2U) return bad_input("the self-test's model runs on one or two nodes", "pass --nodes 2");
  const bool shipped = options.recipe.empty();
  const auto usable = std::ranges::count_if(status.nodes(), [&](const v1::NodeStatus& it) {
    return it.online() && !it.drained() && (!shipped || it.inventory().gpus() > 0);
  });
  const auto ranks = std::clamp<ptrdiff_t>(
      options.node_count.value_or(options.nodes.empty() ? usable : std::ssize(options.nodes)), 1, 2);
  const std::string recipe = shipped ? (platform::shipped_folder() / "recipes/selftest.yaml").native() : options.recipe;
  // Under its own name, the model gets no request that is meant for another deployment of it.
  BundleSpec spec = TRY(bundle_spec(options, recipe, {"--served-model-name", TestWorkload::kName},
                                    {fmt::format("tensor_parallel={}", ranks)}));
  spec.name = TestWorkload::kName;
  spec.options.set_selftest(true);
  spec.options.set_no_caches(true);
  spec.options.set_executor(v1::DOCKER);
  if (shipped && !options.image) spec.options.set_image(TRY(image_in_use(client, status)));
  LoadedBundle loaded = TRY(load_bundle(spec, ModFiles::kPack));
  if (!loaded.resolved.launch.engine().starts_with("vllm"))
    return bad_input("the self-test needs a recipe for vLLM", "name another, or none", recipe);
  std::ranges::for_each(loaded.resolved.warnings, warn);
  const v1::Sandbox sandbox = loaded.resolved.launch.sandbox();
  const size_t images = TRY(count_images(client, sandbox.image()));
  // The owner's recipes may mean another image by a name such as vllm-node, so the self-test gives it to none.
  if (images == 0 && !sandbox.image_source().empty()) {
    spec.options.set_image(sandbox.image_source());
    loaded = TRY(load_bundle(spec, ModFiles::kPack));
  }
  TRY(confirm_untrusted(loaded, options.trust));
  TRY(client.put_blobs(loaded.blobs));
  const bool own_model = loaded.request.bundle().options().overrides().end() !=
                         std::ranges::find(loaded.request.bundle().options().overrides(), "model", &v1::Setting::key);
  SelftestSetup setup{std::move(loaded), shipped && !own_model};
  // A start would give all nodes one of these images, and move the others' tags to it.
  if (images > 1)
    setup.obstacle =
        fmt::format("the nodes have different images called {}; name another with --image", sandbox.image());
  return setup;
}

Result<> write_selftest_report(const core::SelftestSteps& steps, const std::string& file) {
  v1::ExamineRequest request;
  request.set_with_report(true);
  request.mutable_selftest()->Assign(steps.begin(), steps.end());
  return write_output(file, TRY(TRY(find_controller()).call(&Api::Examine, request)).report());
}

Result<> selftest(const SelftestOptions& options) {
  const std::string file = options.output.value_or("sparkd-selftest.md");
  if (const Path folder = std::filesystem::absolute(file).parent_path();
      !platform::is_folder(folder) || platform::is_folder(file))
    return bad_input("the report cannot be written there", "name a file in a folder that exists", "--output");
  platform::hold_termination_signals();
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  const core::SelftestSteps steps = run_selftest(client, TRY(load_selftest(options, client)));
  const Result<> written = write_selftest_report(steps, file);
  options.json ? print_json_selftest(steps, written ? file : "") : print("\n" + core::steps_text(steps));
  const auto failed = std::ranges::count_if(steps, &v1::SelftestStep::has_fault);
  if (failed > 0 && !options.json) print("\n" + core::failures_text(steps));
  TRY(Result<>(written));
  note(fmt::format("\nThe report is in {}. It has no secret, address or host name.", file));
  if (failed == 0) return {};
  return fail(core::count_of(failed, "step") + " failed", "follow the remedies, or attach the report to a bug report");
}

}  // namespace

Verb selftest_verb() {
  return {"selftest", "Prove the GPUs, RDMA, NCCL, a small model, recovery and the gateway on these nodes", selftest,
          "It takes a few minutes, stops nothing, and removes what it has started, after Ctrl-C too.\n"
          "A step that the machines cannot do is skipped. The exit status is 1 if a step fails."};
}

}  // namespace sparkd::cli
