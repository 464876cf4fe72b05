#include "daemon/handlers/jobs.h"

#include "core/control/decision.h"
#include "core/plan/job.h"
#include "core/reconcile/image_jobs.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/serving.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/deployments.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

Result<const v1::Group*> find_serving(const core::Cluster& cluster, const std::string& name) {
  TRY(core::find_target(cluster, name));
  if (const v1::Group* group = core::serving_group(cluster.workloads.at(name))) return group;
  return fail(name + " does not serve", fmt::format("run `sparkd start {}`", name));
}

// Returns the deployment's launch, pinned to the deployment's nodes unless the request names others.
Result<v1::Launch> launch_of_deployment(State& state, const v1::JobRequest& request, v1::Outcome& pins) {
  const v1::Group& group = *TRY(core::find_target(state.cluster(), request.deployment()));
  v1::Launch launch = *TRY(state.launch(request.deployment(), group.revision()));
  pins = group.outcome();
  launch.set_master_port(0);  // The deployment may have its own.
  *launch.mutable_pinned_nodes() = request.run().bundle().options().nodes();
  if (request.job().image().baked() && launch.pinned_nodes().empty())
    launch.add_pinned_nodes(state.cluster().node(group.nodes(0)).node.name());
  if (!launch.pinned_nodes().empty() || (request.node_count() != 0 && request.node_count() != launch.node_count()))
    return launch;
  for (const std::string& id : group.nodes()) launch.add_pinned_nodes(state.cluster().node(id).node.name());
  return launch;
}

Result<v1::IntentReply> begin_job(State& state, const v1::JobRequest& request, const core::Resolved& resolved) {
  v1::Outcome pins;
  v1::Launch base = request.deployment().empty() ? resolved.launch : TRY(launch_of_deployment(state, request, pins));
  v1::Job job = request.job();
  if (job.command().empty() && resolved.job) job.set_command(base.command());
  if (!request.against().empty()) {
    if ((request.node_count() != 0 ? request.node_count() : base.node_count()) > 1 ||
        !request.run().bundle().options().nodes().empty())
      return bad_input("with --against, the job runs on the deployment's first node", "pass --nodes 1, and no --node");
    const v1::Group& group = *TRY(at("--against", find_serving(state.cluster(), request.against())));
    core::target_deployment(state.cluster().node(group.nodes(0)).node.name(), group,
                            *TRY(state.launch(request.against(), group.revision())), base);
  }
  if (job.image().baked()) {
    core::Strings parts{base.sandbox().image()};
    for (const v1::Blob& mod : base.mods()) parts.push_back(mod.name());
    job.mutable_image()->set_origin(
        fmt::format("the deployment {}: {}", request.deployment(), core::join(parts, " + ")));
  }
  *pins.mutable_serving() = resolved.serving;
  v1::Revision revision;
  *revision.mutable_launch() = TRY(core::as_job(base, job, request.node_count()));
  *revision.mutable_bundle() = request.run().bundle();
  const core::Strings warnings = job.has_image()
                                     ? TRY(core::place_image_job(state.cluster(), request.run().name(),
                                                                 revision.bundle(), *revision.mutable_launch()))
                                     : resolved.warnings;
  v1::IntentReply reply = TRY(store_job(state, request.run().name(), revision, pins));
  for (const std::string& warning : warnings) reply.add_warnings(warning);
  return reply;
}

}  // namespace

Result<v1::IntentReply> store_job(State& state, const std::string& name, v1::Revision revision,
                                  const v1::Outcome& pins) {
  TRY(core::check_not_orphaned(state.cluster(), name));
  const core::Intent intent =
      TRY(core::run_job(state.cluster(), name, revision.launch(), TRY(state.attempt_inputs()), pins));
  const v1::Group& group = *core::find_group(intent.change->workload, v1::Group::TARGET);
  for (const std::string& node : group.nodes())
    TRY(at(state.cluster().node(node).node.name(), check_online(state.cluster().node(node))));
  revision.set_number(group.revision());
  revision.set_created_unix_ms(platform::unix_ms());
  core::Decision decision(intent);
  decision.changes.front().revision = std::move(revision);
  return state.apply(std::move(decision));
}

Result<v1::IntentReply> submit_job(const ControlHandle& control, const platform::BlobStore& blobs,
                                   const v1::JobRequest& request) {
  core::Resolved resolved;
  if (request.deployment().empty()) resolved = TRY(resolve_uploaded(control, blobs, request.run()));
  return control.change(begin_job, request, resolved);
}

}  // namespace sparkd::daemon
