#include "core/plan/start_up.h"

#include "core/model/startup.h"
#include "core/plan/variables.h"

namespace sparkd::core {
namespace {

// Returns where flags go that are appended to the command's server, or 0 unless it has exactly one.
uint32_t place_for_flags(const Engine& engine, const std::string& text) {
  Result<Command> command = engine.parse(text);
  if (!command || !command->recognised()) return 0;
  command->append_shell_text("x");
  return command->text().size() == text.size() + 2 ? command->words().rbegin()[1].span.end : 0;
}

// The hook of a fast start is reached through PYTHONPATH, so a command that works with that could tell.
bool may_preload(const RankBuilder& builder) {
  return wants_fast_start(builder.launch.supervision()) && !builder.preload.modules().empty() &&
         builder.other_command.empty() && !contains(builder.command.text(), "PYTHONPATH");
}

}  // namespace

void plan_start_up(const Engine& engine, const v1::Launch& launch, const Command& shared, v1::Plan& plan) {
  plan.set_first_phase(engine.traits.python_package.empty() ? v1::SETUP : v1::IMPORTS);
  if (launch.has_job() || !wants_fast_start(launch.supervision()) || place_for_flags(engine, shared.text()) == 0)
    return;
  // A variable may give the command its loader.
  const auto names_loader = [&](const v1::Variable& it) {
    const Result<Command> flags = engine.parse(join(engine.traits.programs.front(), " ") + " " + it.value());
    return has(variables_in(shared.text()), it.name()) && flags && !engine.loader(*flags);
  };
  if (std::ranges::any_of(launch.env(), names_loader)) return;
  if (std::optional<v1::Loader> loader = engine.loader(shared)) *plan.mutable_loader() = *std::move(loader);
}

void plan_rank_start_up(const Engine& engine, const RankBuilder& builder, const v1::Plan& plan, v1::RankPlan& rank) {
  const v1::Launch& launch = builder.launch;
  if (launch.has_job()) return;
  v1::RankSpec& spec = *rank.mutable_spec();
  spec.set_engine_package(engine.traits.python_package);
  if (wants_fast_start(launch.supervision())) spec.set_stop_grace_s(builder.stop_grace_s);
  spec.set_shares_kernels(!spec.caches().empty() && !engine.traits.caches_models &&
                          launch.sandbox().executor() == v1::DOCKER && wants_fast_start(launch.supervision()));
  for (const v1::Workaround& it : builder.workarounds) {
    if (std::ranges::none_of(it.env(), [&](const v1::Variable& own) { return has_variable(launch, own.name()); }))
      *rank.add_workarounds() = it;
  }
  if (plan.has_loader()) {
    rank.set_loader_place(place_for_flags(engine, rank.release().command()));
    rank.set_cached_loader_place(place_for_flags(engine, rank.release().cached_command()));
  }
  if (!may_preload(builder)) return;
  v1::Preload& preload = *rank.mutable_release()->mutable_preload() = builder.preload;
  std::vector<Strings> programs = engine.traits.programs;
  std::ranges::stable_partition(programs, [&](const Strings& it) { return runs(builder.command.words(), it); });
  for (const Strings& program : programs) preload.add_launchers(join(program, " "));
}

// Another user than root has no kept folders in a container.
Environment cache_variables(const Engine& engine, const RankBuilder& builder) {
  const v1::Launch& launch = builder.launch;
  Environment variables;
  if (launch.no_caches() || !wants_fast_start(launch.supervision()) || launch.sandbox().executor() != v1::DOCKER ||
      !launch.sandbox().user().empty())
    return variables;
  // An image that names a folder may have filled it.
  for (const auto& [name, folder] : engine.traits.cache_variables)
    variables[name] = fmt::format("${{{}:-/root/{}}}", name, folder);
  return variables;
}

}  // namespace sparkd::core
