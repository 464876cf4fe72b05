#include "cli/progress/jobs.h"
#include "cli/progress/waiting.h"
#include "cli/sources/recipe_options.h"
#include "cli/verbs/verbs.h"
#include "core/fabric/drawing.h"
#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

constexpr const char* kNcclProbeJob = "nccl-probe";

struct FabricTestOptions : RecipeOptions {
  FabricTestOptions() {
    omit({&name, &port, &no_fetch, &no_tuned, &no_cache_dirs, &solo});
    parameter_of(&recipe).help =
        "The deployment or the recipe whose image and settings NCCL gets (default: the largest deployment)";
    parameter_of(&node_count).help =
        "How many nodes to probe, or which: N, or NAME,NAME (default: the recipe's, or all with a GPU)";
  }

  Number seconds = number("--seconds", "N", {1, 60}, "For each link and direction (default: 1)");
  Flag links_only = flag("--links-only", "Leave NCCL out");
  Flag nccl_only = flag("--nccl-only", "Leave the links out");
  Flag json = json_flag();

  bool names_target() const { return !recipe.empty() || image || executor; }
};

// The deployment that is named. By default it is the one on the most nodes, and among those one that serves.
const v1::WorkloadStatus* choose_deployment(const v1::ClusterStatus& status, const FabricTestOptions& options) {
  const auto& all = status.workloads();
  const auto preference = [](const v1::WorkloadStatus& it) {
    return std::tuple(it.groups(0).revision() > 0, it.groups(0).ranks_size(), it.phase() == v1::Phase::READY);
  };
  const auto found = !options.names_target() ? std::ranges::max_element(all, {}, preference)
                                             : std::ranges::find(all, options.recipe, &v1::WorkloadStatus::name);
  return found != all.end() && found->groups(0).revision() > 0 ? &*found : nullptr;
}

// A deployment is probed just as it is, so an option that would change it is a mistake.
Result<> check_no_recipe_options(const FabricTestOptions& options) {
  const std::string flag =
      options.first_given_except({&options.recipe, &options.nodes, &options.node_count, &options.seconds,
                                  &options.links_only, &options.nccl_only, &options.json});
  if (flag.empty()) return {};
  return bad_input(flag + " does not apply to a deployment, which is probed as it is",
                   "name its recipe's file, or --image");
}

// If the NCCL probe cannot be run, returns nothing and puts the reason in `skipped`.
Result<std::optional<v1::JobRequest>> nccl_probe_request(const Client& client, const FabricTestOptions& options,
                                                         std::string& skipped) {
  const v1::ClusterStatus status = TRY(client.status());
  v1::JobRequest request;
  const v1::WorkloadStatus* deployment = choose_deployment(status, options);
  int own_count = 0;
  if (deployment != nullptr) {
    TRY(check_no_recipe_options(options));
    request.set_deployment(deployment->name());
    request.mutable_run()->mutable_bundle()->mutable_options()->mutable_nodes()->Assign(options.nodes.begin(),
                                                                                        options.nodes.end());
    own_count = deployment->groups(0).ranks_size();
  } else if (options.names_target()) {
    const LoadedBundle loaded = TRY(load_for_command(options));
    TRY(client.put_blobs(loaded.blobs));
    *request.mutable_run() = loaded.request;
    own_count = static_cast<int>(loaded.resolved.launch.node_count());
  }
  v1::RunOptions& run = *request.mutable_run()->mutable_bundle()->mutable_options();
  core::Strings with_gpu;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.online() && !node.drained() && node.inventory().gpus() > 0) with_gpu.push_back(node.name());
  }
  if (with_gpu.size() < 2 || own_count == 0) {
    skipped =
        with_gpu.size() < 2 ? "it takes two nodes with a GPU" : "it needs an image: name a recipe, or pass --image";
    return std::nullopt;
  }
  request.set_node_count(options.node_count.value_or(run.nodes_size()));
  if (request.node_count() == 0 && own_count == 1) {
    run.mutable_nodes()->Assign(with_gpu.begin(), with_gpu.end());
    request.set_node_count(static_cast<uint32_t>(with_gpu.size()));
  }
  request.mutable_run()->set_name(kNcclProbeJob);
  request.mutable_job()->set_nccl_probe(true);
  return request;
}

// The job of an NCCL probe that has not passed is kept, for its log.
Result<> run_nccl_probe(const Client& client, const v1::JobRequest& request, FabricTest& test, bool quiet) {
  note(request.deployment().empty()
           ? "Running the NCCL probe."
           : "Running the NCCL probe with the image and settings of " + request.deployment() + ".");
  const v1::IntentReply intent = TRY(client.call(&Api::RunJob, request));
  for (const std::string& warning : intent.warnings()) warn(warning);
  const v1::WorkloadStatus job = TRY(await_job(client, kNcclProbeJob, Show::kProgress));
  const v1::ProbeRecord& record = job.groups(0).probe();
  if (!record.has_result())
    return job.has_fault() ? Failure(core::to_error(job.fault())) : fail("the NCCL probe was stopped", "try again");
  test.probe = record;
  if (record.result().verdict() == v1::NcclResult::FAILED && job.has_fault())
    return fail("the NCCL probe " + core::describe(record), job.fault().remedy());
  if (record.result().verdict() != v1::NcclResult::PASSED) {
    warn("the NCCL probe " + core::describe(record));
    return {};
  }
  TRY(client.remove(kNcclProbeJob));
  TRY(await_end(client, {kNcclProbeJob}));
  if (record.slow()) return fail("the NCCL probe " + core::describe(record), core::remedy_for(record));
  if (!quiet)
    print(fmt::format("The NCCL probe on {} {}", core::join({record.nodes().begin(), record.nodes().end()}, ", "),
                      core::describe(record)));
  return {};
}

Result<> check_links(const std::vector<v1::LinkResult>& links) {
  const auto failed =
      std::ranges::count_if(links, [](const v1::LinkResult& it) { return !it.error().empty() || core::is_slow(it); });
  if (failed == 0) return {};
  return fail(fmt::format("{} of {} found a link slow or broken", failed, core::count_of(links.size(), "test")),
              "`sparkd doctor` has the remedy for each");
}

Result<> test_fabric(const FabricTestOptions& options) {
  if (options.links_only && options.nccl_only)
    return bad_input("--links-only and --nccl-only leave nothing to test", "leave one out");
  v1::LinksRequest links;
  links.mutable_nodes()->Assign(options.nodes.begin(), options.nodes.end());
  links.set_duration_ms(options.seconds.value_or(1) * 1000);
  const Client client = TRY(find_controller());
  FabricTest test{.skipped = options.links_only ? "--links-only" : ""};
  std::optional<v1::JobRequest> request;
  if (test.skipped.empty()) request = TRY(nccl_probe_request(client, options, test.skipped));
  if (!request && options.nccl_only) return fail("the NCCL probe cannot be run: " + test.skipped, "pass --links-only");

  const auto take = [&](const v1::LinkResult& result) {
    test.links.push_back(result);
    if (!options.json) print(core::describe(result));
    return true;
  };
  if (!options.nccl_only) TRY(client.stream(&Api::TestLinks, links, take));
  Result<> outcome = check_links(test.links);
  if (!request && !options.links_only) note("The NCCL probe is left out, since " + test.skipped + ".");
  if (const Result<> probed = request ? run_nccl_probe(client, *request, test, options.json) : Result<>(); !probed)
    add_failure(outcome, probed.error());
  test.passed = outcome.has_value();
  if (options.json) print_json(test);
  return outcome;
}

}  // namespace

Verb fabric_test_verb() {
  return {"test", "Measure each link, and run a checked all-reduce with NCCL", test_fabric,
          "The links are tested with TCP, and with perftest where the nodes have it. That slows a model that serves."};
}

}  // namespace sparkd::cli
