#include "cli/connection/find.h"
#include "cli/jobs.h"
#include "cli/output/fabric_json.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_options.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "cli/work.h"
#include "core/fabric/drawing.h"
#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

constexpr const char* kProbeJob = "nccl-probe";

// The one that is named, or else the one on the most nodes, and of those one that serves.
const v1::WorkloadStatus* choose_deployment(const v1::ClusterStatus& status, const Arguments& arguments) {
  const auto& all = status.workloads();
  const auto merit = [](const v1::WorkloadStatus& it) {
    return std::tuple(it.groups(0).revision() > 0, it.groups(0).ranks_size(), it.phase() == v1::Phase::READY);
  };
  const bool unnamed = !arguments.has("--image") && !arguments.has("--executor") && !arguments.has("RECIPE");
  const auto found = unnamed ? std::ranges::max_element(all, {}, merit)
                             : std::ranges::find(all, arguments.text("RECIPE"), &v1::WorkloadStatus::name);
  return found != all.end() && found->groups(0).revision() > 0 ? &*found : nullptr;
}

// A deployment is probed just as it is, so an option that would change it is a mistake.
Result<> check_no_recipe_options(const Arguments& arguments) {
  for (const auto& [name, values] : arguments.values) {
    if (!core::has(core::words_of("RECIPE --node --nodes --seconds --links-only --nccl-only --json"), name))
      return bad_input(name + " does not apply to a deployment, which is probed as it is",
                       "name its recipe's file, or --image");
  }
  return {};
}

// Nothing, and the reason, where there is no probe to run.
Result<std::optional<v1::JobRequest>> probe_request(const Client& client, const Arguments& arguments,
                                                    std::string& skipped) {
  const v1::ClusterStatus status = TRY(client.status());
  v1::JobRequest request;
  const v1::WorkloadStatus* deployment = choose_deployment(status, arguments);
  int own_count = 0;
  if (deployment != nullptr) {
    TRY(check_no_recipe_options(arguments));
    request.set_deployment(deployment->name());
    add_named_nodes(arguments, *request.mutable_run()->mutable_bundle()->mutable_options()->mutable_nodes());
    own_count = deployment->groups(0).ranks_size();
  } else if (arguments.has("RECIPE") || arguments.has("--image") || arguments.has("--executor")) {
    const Gathered gathered = TRY(gather_for_job(arguments));
    TRY(client.put_blobs(gathered.blobs));
    *request.mutable_run() = gathered.request;
    own_count = static_cast<int>(gathered.resolved.launch.node_count());
  }
  v1::RunOptions& options = *request.mutable_run()->mutable_bundle()->mutable_options();
  core::Strings with_gpu;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.online() && !node.drained() && node.inventory().gpus() > 0) with_gpu.push_back(node.name());
  }
  if (with_gpu.size() < 2 || own_count == 0) {
    skipped =
        with_gpu.size() < 2 ? "it takes two nodes with a GPU" : "it needs an image: name a recipe, or pass --image";
    return std::nullopt;
  }
  request.set_node_count(TRY(node_count_of(arguments, options)));
  if (request.node_count() == 0 && own_count == 1) {
    options.mutable_nodes()->Assign(with_gpu.begin(), with_gpu.end());
    request.set_node_count(static_cast<uint32_t>(with_gpu.size()));
  }
  request.mutable_run()->set_name(kProbeJob);
  request.mutable_job()->set_nccl_probe(true);
  return request;
}

// A probe that has not passed stays, for its log.
Result<> probe(const Client& client, const v1::JobRequest& request, FabricTest& test, bool quiet) {
  note(request.deployment().empty()
           ? "Running the NCCL probe."
           : "Running the NCCL probe with the image and settings of " + request.deployment() + ".");
  const v1::IntentReply intent = TRY(client.run_job(request));
  for (const std::string& warning : intent.warnings()) warn(warning);
  const v1::WorkloadStatus job = TRY(await_job(client, kProbeJob, Show::kProgress));
  const v1::ProbeRecord& record = job.groups(0).probe();
  if (!record.has_result())
    return job.has_fault() ? Failure(core::to_error(job.fault())) : fail("the probe was stopped", "try again");
  test.probe = record;
  if (record.result().verdict() == v1::NcclResult::FAILED && job.has_fault())
    return fail("the NCCL probe " + core::describe(record), job.fault().remedy());
  if (record.result().verdict() != v1::NcclResult::PASSED) {
    warn("the NCCL probe " + core::describe(record));
    return {};
  }
  TRY(client.remove(kProbeJob));
  TRY(await_end(client, {kProbeJob}));
  if (record.slow()) return fail("the NCCL probe " + core::describe(record), core::remedy_for(record));
  if (!quiet)
    print(fmt::format("The NCCL probe on {} {}", core::join({record.nodes().begin(), record.nodes().end()}, ", "),
                      core::describe(record)));
  return {};
}

Result<> check_links(const std::vector<v1::LinkResult>& links) {
  const auto failed =
      std::ranges::count_if(links, [](const v1::LinkResult& it) { return !it.trouble().empty() || core::is_slow(it); });
  if (failed == 0) return {};
  return fail(fmt::format("{} of {} found a link slow or broken", failed, core::count_of(links.size(), "test")),
              "`sparkd doctor` has the remedy for each");
}

Result<> test_fabric(const Arguments& arguments) {
  if (arguments.has("--links-only") && arguments.has("--nccl-only"))
    return bad_input("--links-only and --nccl-only leave nothing to test", "leave one out");
  v1::LinksRequest links;
  add_named_nodes(arguments, *links.mutable_nodes());
  links.set_duration_ms(TRY(arguments.number("--seconds", 1, 60)).value_or(1) * 1000);
  const Client client = TRY(find_controller());
  FabricTest test{.skipped = arguments.has("--links-only") ? "--links-only" : ""};
  std::optional<v1::JobRequest> request;
  if (test.skipped.empty()) request = TRY(probe_request(client, arguments, test.skipped));
  if (!request && arguments.has("--nccl-only"))
    return fail("the NCCL probe cannot be run: " + test.skipped, "pass --links-only");

  const auto take = [&](const v1::LinkResult& result) {
    test.links.push_back(result);
    if (!arguments.json()) print(core::describe(result));
    return true;
  };
  if (!arguments.has("--nccl-only")) TRY(client.test_links(links, take));
  Result<> outcome = check_links(test.links);
  if (!request && !arguments.has("--links-only")) note("The NCCL probe is left out, since " + test.skipped + ".");
  if (const Result<> probed = request ? probe(client, *request, test, arguments.json()) : Result<>(); !probed)
    add_failure(outcome, probed.error());
  test.passed = outcome.has_value();
  if (arguments.json()) print_json(test);
  return outcome;
}

}  // namespace

Verb fabric_test_verb() {
  Verb verb{"test", "Measure each link, and run a checked all-reduce with NCCL", recipe_parameters(), test_fabric};
  std::erase_if(verb.parameters, [](const Parameter& it) {
    return core::has(core::words_of("--name --port --no-fetch --no-tuned --no-cache-dirs --solo"), it.names);
  });
  verb.parameters.front().help =
      "The deployment or the recipe whose image and settings NCCL gets (default: the largest deployment)";
  verb.parameters.insert(verb.parameters.end(),
                         {{"--nodes", "N", "Probe on N nodes (default: the recipe's, or all with a GPU)"},
                          {"--seconds", "N", "For each link and direction (default: 1)"},
                          {"--links-only", "", "Leave NCCL out"},
                          {"--nccl-only", "", "Leave the links out"},
                          json_flag()});
  verb.footer =
      "The links are tested with TCP, and with perftest where the nodes have it. That slows a model that serves.";
  return verb;
}

}  // namespace sparkd::cli
