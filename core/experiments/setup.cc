#include "core/experiments/setup.h"

#include "core/engine/registry.h"
#include "core/experiments/experiment.h"
#include "core/model/secrets.h"
#include "core/model/startup.h"
#include "core/plan/images.h"
#include "core/plan/job.h"
#include "core/recipe/sandbox.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "core/report/summary.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

// The volume in which the job's scripts keep what they install and download.
constexpr const char* kToolsMount = "sparkd-tools:/cache/sparkd-tools";

std::string image_for(const v1::Launch& base, const v1::RunOptions& options, v1::Point::Tool tool) {
  if (!options.image().empty()) return options.image();
  if (base.engine().starts_with("vllm")) return base.sandbox().image();
  if (tool == v1::Point::VLLM_BENCH) return vllm().traits.image;
  return base.engine() == "sglang" || base.engine() == "trtllm" ? base.sandbox().image() : kToolImage;
}

}  // namespace

v1::Setup describe_setup(const Cluster& cluster, const v1::Workload& workload, const v1::Launch& launch) {
  const v1::Group& group = *serving_group(workload);
  v1::Setup setup;
  setup.set_deployment(workload.name());
  setup.set_revision(group.revision());
  *setup.mutable_launch() = masked(launch);
  setup.set_model_commit(group.outcome().model_commit());
  setup.set_network(group.attempt().plan().network());
  if (group.outcome().images().contains(group.nodes(0)))
    *setup.mutable_image() = group.outcome().images().at(group.nodes(0));
  for (const std::string& id : group.nodes()) {
    const NodeView& view = cluster.node(id);
    v1::Setup::Node& node = *setup.add_nodes();
    node.set_name(view.node.name());
    node.set_gpu(view.report.inventory().gpu_model());
    node.set_driver(view.report.health().nvml().driver());
    node.set_clock_cap_mhz(view.report.health().nvml().clock_cap_mhz());
  }
  setup.set_context_tokens(group.outcome().card().context_tokens());
  setup.set_own_start_seconds(own_seconds(group.outcome().ledger().whole()));
  const v1::WorkloadStatus status = workload_status(cluster, workload, 0);
  for (v1::Finding& finding : findings_of(*std::ranges::find(status.groups(), group.id(), &v1::GroupStatus::id)))
    *setup.add_findings() = std::move(finding);
  return setup;
}

Result<v1::Launch> tool_launch(const v1::Launch& base, const v1::RunOptions& options, v1::Point::Tool tool) {
  const std::string image = image_for(base, options, tool);
  v1::Launch launch;
  launch.set_engine(generic().traits.id);
  launch.set_command("python3");
  launch.set_node_count(1);
  launch.set_offline(base.offline());
  *launch.mutable_pinned_nodes() = options.nodes();
  *launch.mutable_supervision() = base.supervision();
  v1::Sandbox& sandbox = *launch.mutable_sandbox();
  sandbox.set_executor(options.has_executor() ? options.executor() : base.sandbox().executor());
  if (!options.image().empty() && !options.has_executor()) sandbox.set_executor(v1::DOCKER);
  const bool same_world = sandbox.executor() == base.sandbox().executor() &&
                          (sandbox.executor() == v1::LOCAL || image == base.sandbox().image());
  if (same_world) {
    sandbox = base.sandbox();
    *launch.mutable_env() = base.env();
    *launch.mutable_prelude() = base.prelude();
    *launch.mutable_node_images() = base.node_images();
    launch.set_runtime_cache(base.runtime_cache());
  } else if (sandbox.executor() == v1::DOCKER) {
    TRY(at("--tool-image", check_image_name(image)));
    sandbox.set_image(image);
    *sandbox.mutable_mounts() = base.sandbox().mounts();
    sandbox.set_model_cache(base.sandbox().model_cache());
  }
  sandbox.clear_user();
  if (tool != v1::Point::VLLM_BENCH) sandbox.set_gpus(v1::Sandbox::NONE);
  for (const v1::Variable& variable : options.env()) set_variable(launch, variable);
  if (sandbox.executor() == v1::LOCAL) return launch;
  Strings volumes(options.volumes().begin(), options.volumes().end());
  volumes.emplace_back(kToolsMount);
  for (const std::string& volume : volumes) {
    const v1::Mount mount = TRY(at("-v", parse_mount(volume)));
    if (std::ranges::count(sandbox.mounts(), mount.target(), &v1::Mount::target) == 0) *sandbox.add_mounts() = mount;
  }
  return launch;
}

std::string tool_command(const std::string& folder, const v1::Variant& variant, int point, uint32_t seed) {
  const v1::Point::Order& order = variant.points(point).order();
  Strings words{order.tool() == v1::Point::LLAMA_BENCHY ? "llama-benchy"
                : order.tool() == v1::Point::VLLM_BENCH ? "vllm"
                : order.tool() == v1::Point::LOAD       ? "load"
                                                        : "prompts",
                "--runs", std::to_string(order.runs()), "--url=" + variant.url(),
                // Prompts that an earlier run has sent would be in the prefix cache.
                "--first-seed", std::to_string((seed + uint64_t{order.runs()} * point) % (uint64_t{1} << 31U)),
                "--engine=" + variant.setup().launch().engine(), "--"};
  // One call of llama-benchy would ask once too. A model that samples may answer otherwise the next time.
  if (order.tool() == v1::Point::LLAMA_BENCHY && is_measured(variant)) words.emplace_back("--skip-coherence");
  words.insert(words.end(), order.args().begin(), order.args().end());
  for (std::string& word : words) word = shell_quote(word);
  return fmt::format("python3 {}/measure.py {}", folder, join(words, " "));
}

}  // namespace sparkd::core
