#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/plan_text.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_options.h"
#include "cli/sources/run_request.h"
#include "cli/verbs/verbs.h"
#include "core/admission/fit.h"
#include "core/model/secrets.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<v1::PlanReply> plan_offline(const Gathered& gathered, uint32_t available) {
  if (const uint32_t needed = gathered.resolved.launch.node_count(); needed > available) {
    return bad_input(fmt::format("too few nodes: the recipe needs {}, and {} assumed", needed,
                                 available == 1 ? "1 is" : fmt::format("{} are", available)),
                     fmt::format("pass --assume-nodes {}, or --tp {}", needed, available));
  }
  v1::PlanReply reply = TRY(plan_for_ideal_sparks(gathered));
  *reply.mutable_launch() = core::masked(reply.launch());
  *reply.mutable_plan() = core::masked(reply.plan());
  if (!reply.launch().sandbox().image_advice().empty())
    reply.mutable_plan()->add_warnings(image_note(reply.launch().sandbox()));
  return reply;
}

Result<v1::PlanReply> make_plan(const Gathered& gathered, const Arguments& arguments) {
  if (const auto assumed = TRY(arguments.number("--assume-nodes", 1, core::kMostRanks)))
    return plan_offline(gathered, *assumed);
  const Result<Client> client = find_controller();
  if (client) return client->plan(gathered.request);
  if (platform::environment_variable("SPARKD_SOCKET") || platform::environment_variable("SPARKD_HOST"))
    return Failure(client.error());
  note("There is no controller to ask, so this is the plan for as many ideal Sparks as the recipe needs.");
  return plan_offline(gathered, core::kMostRanks);
}

Result<> plan(const Arguments& arguments) {
  const Gathered gathered = TRY(gather(arguments, false));
  v1::PlanReply reply = TRY(make_plan(gathered, arguments));
  for (const std::string& warning : arguments.warnings) reply.mutable_plan()->add_warnings(warning);
  for (const Error& error : gathered.missing_mods) reply.mutable_plan()->add_warnings(core::refusal_warning(error));
  const core::Masker mask(gathered.resolved.launch.command(), gathered.resolved.launch.env());
  std::vector<v1::Step> client_hooks = gathered.resolved.client_hooks;
  for (v1::Step& hook : client_hooks) hook.set_text(mask(hook.text()));
  if (arguments.json()) {
    print_json(reply, client_hooks);
    return {};
  }
  print(core::trim(plan_text(reply, client_hooks, false)));
  for (const std::string& warning : reply.plan().warnings()) warn(warning);
  return {};
}

}  // namespace

Verb plan_verb() {
  Verb verb{"plan", "Show what each rank would run, and start nothing", run_parameters(), plan};
  verb.parameters.push_back({"--assume-nodes", "N", "Plan for N ideal Sparks, with no controller"});
  verb.footer = "Takes the options of `sparkd run`. Secrets are masked.";
  verb.takes_rest = true;
  return verb;
}

}  // namespace sparkd::cli
