#include "cli/output/optimization_json.h"

#include "cli/output/json_parts.h"
#include "cli/output/optimization_text.h"
#include "core/optimize/load.h"
#include "core/optimize/moves.h"
#include "core/optimize/search.h"

namespace sparkd::cli {
namespace {

Json settings_at_json(const v1::Optimization& optimization, const core::Choices& choices) {
  Json settings = Json::object();
  for (const v1::Setting& it : core::settings_at(optimization, choices)) settings[it.key()] = it.value();
  return settings;
}

Json load_json(const v1::Load& load) {
  const v1::Load::Request mean = core::mean_request(load);
  return {{"profile", text_or_null(load.profile())}, {"history_requests", load.history_requests()},
          {"concurrency", load.concurrency()},       {"peak_concurrency", load.peak_concurrency()},
          {"prompt_tokens", mean.prompt_tokens()},   {"shared_tokens", mean.shared_tokens()},
          {"reply_tokens", mean.reply_tokens()}};
}

Json axis_json(const v1::Axis& axis) {
  Json values = Json::array();
  for (const v1::Axis::Choice& choice : axis.choices()) {
    if (!choice.settings().empty()) values.push_back(choice.label());
  }
  return {{"key", axis.key()},
          {"present", text_or_null(axis.choices(static_cast<int>(axis.present())).label())},
          {"values", values}};
}

Json quality_json(const v1::QualityCheck& it) {
  return {{"name", it.name()}, {"total", it.total()}, {"failed", it.failed()}, {"example", text_or_null(it.example())}};
}

Json trials_json(const v1::Experiment& experiment) {
  const v1::Optimization& optimization = experiment.optimization();
  const bool for_start = core::is_for_start(optimization);
  Json trials = Json::array();
  for (int index = 0; const v1::Trial& it : optimization.trials()) {
    trials.push_back(
        {{"settings", settings_at_json(optimization, core::choices_of(it))},
         {"confirms", it.confirms()},
         {"state", core::lower(v1::Trial::State_Name(it.state()))},
         {"score", or_null(it.score() > 0, for_start ? 1 / it.score() : it.score())},
         {"reason", text_or_null(it.reason())},
         {"symptoms", list_of(it.symptoms(), [](int symptom) { return core::lower(v1::Symptom_Name(symptom)); })},
         {"checks", list_of(experiment.variants(index++).points(0).load().checks(), quality_json)},
         {"seconds", it.seconds()}});
  }
  return trials;
}

}  // namespace

Json optimization_json(const v1::Experiment& experiment) {
  const v1::Optimization& it = experiment.optimization();
  const core::Evidence evidence(it);
  const bool is_better = it.verdict() == v1::Optimization::BETTER;
  const std::optional<core::Gain> gain = evidence.gain();
  return {{"deployment", it.request().deployment()},
          {"revision", it.revision()},
          {"objective", core::lower(v1::Optimization::Objective_Name(it.request().objective()))},
          {"budget_seconds", it.request().budget_s()},
          {"load", load_json(it.load())},
          {"candidates", list_of(it.axes(), axis_json)},
          {"expected_trials", core::expected_trials(it)},
          {"notes", list_of(it.notes())},
          {"trials", trials_json(experiment)},
          {"untried", core::open_moves(it, evidence).size()},
          {"verdict",
           or_null(it.verdict() != v1::Optimization::OPEN, core::lower(v1::Optimization::Verdict_Name(it.verdict())))},
          {"ratio", or_null(gain.has_value(), gain.value_or(core::Gain()).ratio)},
          {"least_ratio", or_null(gain.has_value(), gain.value_or(core::Gain()).lowest)},
          {"settings", is_better ? settings_at_json(it, evidence.leader().choices) : Json::object()},
          {"command", or_null(is_better, set_command(it))},
          {"applied_revision", or_null(it.applied_revision() > 0, it.applied_revision())}};
}

}  // namespace sparkd::cli
