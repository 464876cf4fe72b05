#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

bool is_started_by(const Script& script, const Engine* engine) {
  return std::ranges::any_of(script.statements, [&](const Statement& it) { return engine->is_server(it); });
}

}  // namespace

Result<EngineChoice> choose_engine(const EngineHints& hints) {
  const auto engines = all_engines();
  const auto* const started =
      std::ranges::find_if(engines, [&](const Engine* it) { return is_started_by(hints.script, it); });
  const Engine* running = started != engines.end() ? *started : nullptr;
  const Value& runtime = hints.recipe.runtime;
  if (runtime.is_null()) {
    return running != nullptr ? running->choose_mode(hints, "the command starts it")
                              : vllm().choose_mode(hints, "the recipe names no other `runtime`");
  }
  Strings known;
  for (const Engine* engine : engines) {
    known.insert(known.end(), engine->traits.runtimes.begin(), engine->traits.runtimes.end());
    if (!has(engine->traits.runtimes, replace_all(lower(runtime.text), "_", "-"))) continue;
    if (running != nullptr && !is_started_by(hints.script, engine) && engine->traits.takes_flags)
      return running->choose_mode(hints, "the command starts it, whatever `runtime` says");
    const bool more_exact = running != nullptr && running->traits.display_name == engine->traits.display_name;
    return (more_exact ? running : engine)->choose_mode(hints, "the recipe's `runtime` names it");
  }
  const std::string meant = did_you_mean(runtime.text, known);
  return bad_input(fmt::format("sparkd has no runtime `{}`{}", runtime.text, meant),
                   fmt::format("use one of {}; `generic` runs any OpenAI-compatible server", join(known, ", ")),
                   runtime.place());
}

Result<const Engine*> find_engine(std::string_view id) {
  for (const Engine* engine : all_engines()) {
    if (engine->traits.id == id) return engine;
  }
  return fail(fmt::format("this version of sparkd has no engine `{}`", id), "upgrade the controller");
}

std::string engine_name(const v1::Launch& launch) {
  return find_engine(launch.engine())
      .map([](const Engine* engine) { return engine->traits.display_name; })
      .value_or(launch.engine());
}

}  // namespace sparkd::core
