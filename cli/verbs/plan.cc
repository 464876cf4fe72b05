#include "cli/output/plan_text.h"
#include "cli/sources/recipe_options.h"
#include "cli/verbs/verbs.h"
#include "core/admission/fit.h"
#include "core/derive/derived_recipe.h"
#include "core/model/secrets.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

struct PlanOptions : DeployOptions {
  Number assume_nodes = number("--assume-nodes", "N", kRankCounts, "Plan for N ideal Sparks, with no controller");
};

Result<v1::PlanReply> plan_offline(const LoadedBundle& loaded, uint32_t available) {
  if (const uint32_t needed = loaded.resolved.launch.node_count(); needed > available) {
    return bad_input(fmt::format("too few nodes: the recipe needs {}, and {} assumed", needed,
                                 available == 1 ? "1 is" : fmt::format("{} are", available)),
                     fmt::format("pass --assume-nodes {}, or --tp {}", needed, available));
  }
  v1::PlanReply reply = TRY(plan_for_ideal_sparks(loaded));
  *reply.mutable_launch() = core::masked(reply.launch());
  *reply.mutable_plan() = core::masked(reply.plan());
  if (!reply.launch().sandbox().image_advice().empty())
    reply.mutable_plan()->add_warnings(image_note(reply.launch().sandbox()));
  return reply;
}

Result<v1::PlanReply> make_plan(const LoadedBundle& loaded, const PlanOptions& options) {
  if (options.assume_nodes) return plan_offline(loaded, *options.assume_nodes);
  const Result<Client> client = find_controller();
  if (client) return client->call(&Api::PlanRun, loaded.request);
  if (platform::environment_variable("SPARKD_SOCKET") || platform::environment_variable("SPARKD_HOST"))
    return Failure(client.error());
  note("There is no controller to ask, so this is the plan for as many ideal Sparks as the recipe needs.");
  return plan_offline(loaded, core::kMaxRanks);
}

Result<> plan(const PlanOptions& options) {
  const LoadedBundle loaded = TRY(load_deployment(options, ModFiles::kCheck, options.assume_nodes));
  v1::PlanReply reply = TRY(make_plan(loaded, options));
  for (const std::string& warning : loaded.warnings) reply.mutable_plan()->add_warnings(warning);
  for (const Error& error : loaded.missing_mods) reply.mutable_plan()->add_warnings(core::refusal_warning(error));
  const core::Masker mask(loaded.resolved.launch.command(), loaded.resolved.launch.env());
  std::vector<v1::Step> client_hooks = loaded.resolved.client_hooks;
  for (v1::Step& hook : client_hooks) hook.set_text(mask(hook.text()));
  const v1::Origin origin = core::origin_in_force(loaded.request.bundle());
  if (options.json) return print_json_result(reply, client_hooks, origin);
  if (!origin.summary().empty()) print(origin_text(origin));
  print(core::trim(plan_text(reply, client_hooks, false)));
  for (const std::string& warning : reply.plan().warnings()) warn(warning);
  return {};
}

}  // namespace

Verb plan_verb() {
  return {"plan", "Show what each rank would run, and start nothing", plan,
          "Takes the options of `sparkd run`. Secrets are masked.", Rest::kEngineFlags};
}

}  // namespace sparkd::cli
