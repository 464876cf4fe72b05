#include "core/experiments/trials.h"

#include <re2/re2.h>

#include "core/model/fault.h"
#include "core/optimize/gate.h"
#include "core/optimize/load.h"
#include "core/optimize/search.h"
#include "core/report/json.h"

namespace sparkd::core {
namespace {

// The present settings pass the gate once, to set its standard.
bool needs_gate(const v1::Optimization& optimization) {
  return optimization.trials_size() == 1 ||
         choices_of(*optimization.trials().rbegin()) != present_choices(optimization);
}

double start_score(const v1::Variant& variant) {
  return variant.has_setup() ? 1 / std::max(variant.setup().own_start_seconds(), 0.001) : 0;
}

// The context may shrink where the owner has asked to try a setting for its length.
bool may_shorten(const v1::Optimization& optimization, const v1::Trial& trial) {
  static const RE2 lengths("(?i)len$|length|ctx|context");
  for (int index = 0; const v1::Axis& axis : optimization.axes()) {
    if (trial.choices(index++) != axis.present() && axis.asked() && RE2::PartialMatch(axis.key(), lengths)) return true;
  }
  return false;
}

}  // namespace

std::string describe_choices(const v1::Optimization& optimization, const Choices& choices) {
  Strings words;
  for (const v1::Setting& it : settings_at(optimization, choices)) words.push_back(it.key() + "=" + it.value());
  return words.empty() ? "present settings" : join(words, " ");
}

void add_trial(v1::Experiment& experiment, const v1::Trial& trial, const v1::Bundle& bundle, int64_t unix_ms) {
  v1::Optimization& optimization = *experiment.mutable_optimization();
  (*optimization.add_trials() = trial).set_began_unix_ms(unix_ms);
  v1::Variant& variant = *experiment.add_variants();
  variant.set_label(describe_choices(optimization, choices_of(trial)));
  *variant.mutable_bundle() = bundle;
  *variant.mutable_tuned()->mutable_files() = optimization.tuned();
  v1::Point::Order& order = *variant.add_points()->mutable_order();
  order.set_tool(v1::Point::LOAD);
  order.set_runs(1);
  order.set_concurrency(optimization.load().concurrency());
}

bool needs_load(const v1::Experiment& experiment) {
  const v1::Optimization& optimization = experiment.optimization();
  return !is_for_start(optimization) ||
         (needs_gate(optimization) &&
          (optimization.trials_size() == 1 ||
           start_score(*experiment.variants().rbegin()) >= least_score(optimization, *optimization.trials().rbegin())));
}

std::string load_request(const v1::Experiment& experiment, const Strings& other_urls) {
  const v1::Optimization& optimization = experiment.optimization();
  const v1::Load& load = optimization.load();
  const auto request_json = [](const v1::Load::Request& it) {
    return Json{{"prompt", it.prompt_tokens()}, {"shared", it.shared_tokens()}, {"reply", it.reply_tokens()}};
  };
  const bool may_be_dropped = optimization.trials_size() > 1 && !is_for_start(optimization);
  return dump({{"requests", list_of(load.requests(), request_json)},
               {"concurrency", load.concurrency()},
               {"peak_concurrency", load.peak_concurrency()},
               {"context_tokens", optimization.context_tokens() > 0 ? optimization.context_tokens() : kAssumedContext},
               {"per_request", optimization.request().objective() == v1::Optimization::LATENCY},
               {"load_seconds", load_seconds(optimization)},
               {"job_seconds", optimization.request().budget_s() / 12.0},
               {"least_score", may_be_dropped ? least_score(optimization, *optimization.trials().rbegin()) : 0},
               {"gate", needs_gate(optimization)},
               {"calibration", experiment.variants(0).points(0).load().calibration()},
               {"other_urls", other_urls}},
              -1);
}

bool has_lost_start(const v1::Optimization& optimization, double seconds) {
  constexpr double kHopeless = 2;
  return is_for_start(optimization) && optimization.trials_size() > 1 &&
         seconds * least_score(optimization, *optimization.trials().rbegin()) > kHopeless;
}

void judge_trial(v1::Experiment& experiment, int64_t unix_ms, const Circumstances& circumstances) {
  v1::Optimization& optimization = *experiment.mutable_optimization();
  v1::Trial& trial = *optimization.mutable_trials()->rbegin();
  const v1::Variant& variant = *experiment.variants().rbegin();
  const v1::Point& point = variant.points(0);
  const bool is_present = choices_of(trial) == present_choices(optimization);
  const bool dropped = point.load().dropped() || (!is_present && !point.has_load());
  trial.set_seconds(static_cast<double>(std::max<int64_t>(unix_ms - trial.began_unix_ms(), 0)) / 1000);
  if (point.has_ending()) trial.set_ending(point.ending());
  if (point.state() != v1::Point::MEASURED) {
    // Settings under which a node has fallen silent may have frozen it.
    const std::string& offline = circumstances.offline_node;
    const bool is_cut = !point.has_ending() && (offline.empty() ? circumstances.out_of_time : !experiment.has_engine());
    trial.set_state(is_cut ? v1::Trial::CUT : v1::Trial::FAILED);
    trial.set_reason(offline.empty() ? one_line(to_error(point.fault())) : offline + " went offline");
    return;
  }
  trial.set_score(is_for_start(optimization) ? start_score(variant) : point.load().score());
  for (const v1::Symptom symptom : symptoms_in(point.observed())) trial.add_symptoms(symptom);
  const std::optional<std::string> objection =
      is_present ? std::nullopt : find_objection(experiment.variants(0), variant, may_shorten(optimization, trial));
  trial.set_state(objection ? v1::Trial::REJECTED : dropped ? v1::Trial::DROPPED : v1::Trial::PASSED);
  trial.set_reason(objection.value_or(""));
}

bool is_forgotten(const v1::Optimization& optimization) {
  const v1::Trial& last = *optimization.trials().rbegin();
  return last.state() == v1::Trial::RUNNING || last.state() == v1::Trial::CUT ||
         (last.state() == v1::Trial::FAILED && (optimization.trials_size() == 1 || last.ending() == v1::REBOOT));
}

void reopen(v1::Experiment& experiment) {
  v1::Optimization& optimization = *experiment.mutable_optimization();
  optimization.clear_verdict();
  optimization.clear_began_unix_ms();
  if (optimization.trials().empty() || !is_forgotten(optimization)) return;
  optimization.mutable_trials()->RemoveLast();
  experiment.mutable_variants()->RemoveLast();
}

}  // namespace sparkd::core
