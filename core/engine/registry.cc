#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

const Engine* by_program(const Script& script) {
  for (const Engine* engine : all_engines()) {
    if (std::ranges::any_of(script.statements, [&](const Statement& it) { return engine->is_server(it); }))
      return engine;
  }
  return nullptr;
}

}  // namespace

Result<EngineChoice> choose_engine(const EngineHints& hints) {
  const Engine* running = by_program(hints.script);
  const Value& runtime = hints.recipe.runtime;
  if (runtime.is_null()) {
    return running != nullptr ? running->choose_mode(hints, "the command starts it")
                              : vllm().choose_mode(hints, "the recipe names no other `runtime`");
  }
  Strings known;
  for (const Engine* engine : all_engines()) {
    known.insert(known.end(), engine->traits.runtimes.begin(), engine->traits.runtimes.end());
    if (!has(engine->traits.runtimes, replace_all(lower(runtime.text), "_", "-"))) continue;
    const bool runs_too =
        std::ranges::any_of(hints.script.statements, [&](const Statement& it) { return engine->is_server(it); });
    if (running != nullptr && !runs_too && engine->traits.takes_flags)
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
