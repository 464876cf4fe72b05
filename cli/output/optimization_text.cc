#include "cli/output/optimization_text.h"

#include <cmath>

#include "cli/output/terminal.h"
#include "core/experiments/compare.h"
#include "core/experiments/experiment.h"
#include "core/experiments/results.h"
#include "core/experiments/trials.h"
#include "core/optimize/gate.h"
#include "core/optimize/load.h"
#include "core/optimize/moves.h"
#include "core/optimize/search.h"
#include "core/shell/scan.h"
#include "core/text/sizes.h"

namespace sparkd::cli {
namespace {

using core::Evidence;
using core::Strings;
using core::Tried;
using v1::Optimization;

std::string load_text(const Optimization& optimization) {
  const v1::Load& load = optimization.load();
  const v1::Load::Request mean = core::mean_request(load);
  const std::string source =
      load.profile().empty() ? fmt::format("the gateway's last {}", core::count_of(load.history_requests(), "request"))
      : !optimization.request().profile().empty()
          ? "the profile " + load.profile()
          : fmt::format("the profile {}, as the gateway has seen {} for it", load.profile(),
                        load.history_requests() == 0 ? "no requests"
                                                     : "only " + core::count_of(load.history_requests(), "request"));
  return fmt::format(
      "The load follows {}:\n  {} at once, with prompts of about {} tokens ({} of them seen before) and replies of {}.",
      source, load.concurrency(), mean.prompt_tokens(), mean.shared_tokens(), mean.reply_tokens());
}

std::string direction_text(const v1::Axis& axis, bool rises) {
  constexpr std::array kConditions{"requests queue", "the KV cache fills", "few drafts are accepted",
                                   "most drafts are accepted"};
  Strings labels;
  for (int index = 0; index < axis.choices_size(); ++index) {
    if (rises ? std::cmp_greater(index, axis.present()) : std::cmp_less(index, axis.present()))
      labels.insert(rises ? labels.end() : labels.begin(), axis.choices(index).label());
  }
  const v1::Axis::Direction& way = rises ? axis.up() : axis.down();
  const bool is_conditional = !labels.empty() && axis.ordered() && !way.always();
  return (is_conditional ? fmt::format("only if {}: ", kConditions.at(way.symptoms(0))) : "") +
         core::join(labels, ", ");
}

std::string axes_text(const Optimization& optimization) {
  std::vector<Strings> rows{{"  SETTING", "NOW", "MAY TRY"}};
  for (const v1::Axis& axis : optimization.axes()) {
    Strings ways{direction_text(axis, true), direction_text(axis, false)};
    std::erase(ways, "");
    const bool counts_drafts = axis.key() == "speculative_config" && !axis.asked();
    rows.push_back({"  " + axis.key() + (counts_drafts ? " (drafted tokens)" : ""),
                    or_dash(axis.choices(static_cast<int>(axis.present())).label()), core::join(ways, "; ")});
  }
  return table(rows);
}

// A start is shown in seconds, of which fewer are better.
double shown_score(const Optimization& optimization, const Tried& tried) {
  double sum = 0;
  int count = 0;
  for (const v1::Trial& trial : optimization.trials()) {
    if (core::choices_of(trial) != tried.choices || trial.score() <= 0) continue;
    sum += core::is_for_start(optimization) ? 1 / trial.score() : trial.score();
    ++count;
  }
  return sum / std::max(count, 1);
}

std::string bar_of(double share) {
  constexpr int kWidth = 24;
  const auto filled = static_cast<int>(std::ceil(share * kWidth));
  std::string bar;
  for (int column = 0; column < kWidth; ++column) bar += column < filled ? "█" : " ";
  return bar;
}

std::string trials_plot(const Optimization& optimization, const Evidence& evidence) {
  constexpr std::array kCaptions{"Tokens a second, in total", "Tokens a second for one request, with its wait",
                                 "Seconds to start (fewer are better)"};
  double highest = 1e-9;
  for (const Tried& it : evidence.all()) highest = std::max(highest, shown_score(optimization, it));
  Strings lines{kCaptions.at(optimization.request().objective())};
  for (const Tried& it : evidence.all()) {
    if (it.last == nullptr) continue;
    const double score = shown_score(optimization, it);
    const size_t launches = it.searched.size() + it.confirmed.size();
    const std::string remark = it.unsound     ? core::lower(v1::Trial::State_Name(it.last->state()))
                               : it.lost      ? "dropped early"
                               : launches > 1 ? fmt::format("{} launches", launches)
                                              : "";
    lines.push_back(
        fmt::format("  {} {:>7}  {}{}", bar_of(score / highest), score > 0 ? fmt::format("{:.1f}", score) : "-",
                    core::describe_choices(optimization, it.choices), remark.empty() ? "" : " (" + remark + ")"));
  }
  return core::join(lines, "\n");
}

// Returns the mean of a figure over the confirming launches of those settings, or else over their others.
std::optional<double> mean_over(const v1::Experiment& experiment, const Tried& tried,
                                const std::function<double(const v1::Variant&)>& figure_of) {
  for (const bool confirms : {true, false}) {
    std::vector<double> values;
    for (int index = 0; const v1::Trial& trial : experiment.optimization().trials()) {
      const double value = figure_of(experiment.variants(index++));
      if (trial.state() == v1::Trial::PASSED && trial.confirms() == confirms &&
          core::choices_of(trial) == tried.choices && value > 0)
        values.push_back(value);
    }
    if (!values.empty()) return core::summary_of(values).mean;
  }
  return std::nullopt;
}

std::string figures_table(const v1::Experiment& experiment, const Evidence& evidence) {
  std::vector<const Tried*> sides{&evidence.present()};
  std::vector<Strings> rows{{"", "PRESENT"}};
  if (&evidence.leader() != sides[0]) {
    sides.push_back(&evidence.leader());
    rows[0].emplace_back(experiment.optimization().verdict() == Optimization::BETTER ? "BEST" : "IN THE LEAD");
  }
  const auto add = [&](const char* title, const std::function<double(const v1::Variant&)>& figure_of,
                       const auto& text_of) {
    Strings& row = rows.emplace_back(Strings{title});
    for (const Tried* side : sides) {
      const std::optional<double> mean = mean_over(experiment, *side, figure_of);
      row.push_back(mean ? text_of(*mean) : "-");
    }
  };
  const auto figure = [](const char* name) {
    return [name](const v1::Variant& it) {
      const v1::Figure* found = it.points(0).rows().empty() ? nullptr : core::find_figure(it.points(0).rows(0), name);
      return found != nullptr ? found->mean() : 0;
    };
  };
  const auto in_seconds = [](double ms) {
    return ms < 1000 ? fmt::format("{:.0f} ms", ms) : fmt::format("{:.2f} s", ms / 1000);
  };
  add("Tokens a second, in total", figure("output_throughput"), [](double it) { return fmt::format("{:.1f}", it); });
  add("Time to the first token", figure("median_ttft_ms"), in_seconds);
  add("Time for a request", figure("median_request_ms"), in_seconds);
  add("Time to start", [](const v1::Variant& it) { return it.setup().own_start_seconds(); }, duration_text);
  add(
      "Memory above the floor",
      [](const v1::Variant& it) { return static_cast<double>(it.points(0).observed().least_headroom_bytes()); },
      [](double it) { return core::memory_text(static_cast<uint64_t>(it)); });
  return table(rows);
}

// Says why settings were ruled out, and where the gate could not have noticed damage.
Strings gate_lines(const v1::Experiment& experiment, const Evidence& evidence) {
  const Optimization& optimization = experiment.optimization();
  Strings lines;
  for (const std::string& note : experiment.variants(0).points(0).notes()) lines.push_back("Note: " + note + ".");
  for (const Tried& it : evidence.all()) {
    if (it.unsound)
      lines.push_back(fmt::format(
          "{} {}: {}", core::describe_choices(optimization, it.choices),
          it.last->state() == v1::Trial::REJECTED ? "was rejected by the quality gate" : "failed", it.last->reason()));
  }
  if (&evidence.leader() == &evidence.present()) return lines;
  Strings passed;
  Strings blind;
  const auto& checks = experiment.variants(0).points(0).load().checks();
  for (const v1::QualityCheck& check : checks) {
    const std::string count = fmt::format(" ({} of {} right before)", check.total() - check.failed(), check.total());
    (core::can_reject(check) ? passed : blind).push_back(check.name() + (check.failed() > 0 ? count : ""));
  }
  lines.push_back(fmt::format("The quality gate found the settings in the lead no worse in: {}, memory.",
                              core::join(passed, ", ")));
  if (!blind.empty())
    lines.push_back(fmt::format("It says nothing of: {}. The present settings fail nearly all those questions too.",
                                core::join(blind, ", ")));
  if (std::ranges::count(checks, "tool calls", &v1::QualityCheck::name) == 0)
    lines.emplace_back("Tool calls were not checked, since the engine refuses requests with tools.");
  return lines;
}

std::string verdict_text(const v1::Experiment& experiment, const Evidence& evidence) {
  const Optimization& optimization = experiment.optimization();
  const std::string& name = optimization.request().deployment();
  const std::optional<core::Gain> gain = evidence.gain();
  if (optimization.verdict() == Optimization::NOTHING_BETTER)
    return fmt::format(
        "Nothing better was found{}. {} keeps its settings.",
        gain ? fmt::format(": in fresh launches, the settings in the lead were {:.2f} times as fast, which "
                           "is within the noise or too little",
                           gain->ratio)
        : optimization.axes().empty() ? ": sparkd knows no setting that this load would gain from"
                                      : "",
        name);
  if (optimization.verdict() == Optimization::OPEN)
    return "There is no verdict yet on whether other settings are better.";
  if (!evidence.present().is_usable())
    return fmt::format(
        "The budget ended before the present settings were measured. {} keeps them; give a longer --budget.", name);
  if (optimization.verdict() != Optimization::BETTER || !gain)
    return fmt::format("The budget ended before {}. {} keeps its settings, and {} goes on.",
                       &evidence.leader() != &evidence.present() ? "the lead was confirmed" : "any change was tried",
                       name, core::resume_command(experiment));
  std::string text = fmt::format(
      "Better settings were found: {:.2f} times as fast in {} fresh launches, and at least {:.2f} times "
      "with 99% confidence.\n",
      gain->ratio, evidence.leader().confirmed.size() + evidence.present().confirmed.size(), gain->lowest);
  text += optimization.applied_revision() > 0
              ? fmt::format("They are revision {0} of {1}, which `sparkd rollback {1}` undoes. The difference is:",
                            optimization.applied_revision(), name)
              : fmt::format("{} still has its earlier ones. To change them:", name);
  text += "\n\n  " + set_command(optimization);
  return text + (core::contains(set_command(optimization), "sparkd.replicas=")
                     ? "\n\nOnly the gateway spreads requests over replicas."
                     : "");
}

}  // namespace

std::string set_command(const Optimization& optimization) {
  std::string command = "sparkd set " + core::shell_quote(optimization.request().deployment());
  for (const v1::Setting& it : core::settings_at(optimization, Evidence(optimization).leader().choices))
    command += " -o " + core::shell_quote(it.key() + "=" + it.value());
  return command;
}

std::string optimization_plan_text(const Optimization& optimization) {
  const Optimization::Request& request = optimization.request();
  Strings blocks{load_text(optimization)};
  for (const std::string& text : optimization.notes()) blocks.back() += "\nNote: " + text + ".";
  if (optimization.axes().empty())
    return blocks.back() + "\nThere is nothing to try; --try KEY=A,B names settings of your own.";
  const int trials = core::expected_trials(optimization);
  const double each = core::trial_seconds(optimization);
  blocks.push_back(axes_text(optimization));
  blocks.push_back(fmt::format(
      "It should take {0}, in {1}, and ends within the budget of {2}.\n"
      "{3} is away meanwhile, and its requests are refused. Afterwards it {4}.",
      trials == 1 ? "1 launch" : fmt::format("{} launches", trials),
      rough_duration_text(trials * each + optimization.start_seconds()), span_text(request.budget_s()),
      request.deployment(), request.applies() ? "has better settings, if any are confirmed" : "is as it is now"));
  return core::join(blocks, "\n\n");
}

std::string optimization_result_text(const v1::Experiment& experiment) {
  const Evidence evidence(experiment.optimization());
  Strings blocks;
  if (evidence.present().is_usable())
    blocks = {trials_plot(experiment.optimization(), evidence), figures_table(experiment, evidence),
              core::join(gate_lines(experiment, evidence), "\n")};
  const size_t untried = core::open_moves(experiment.optimization(), evidence).size();
  if (untried > 0 && evidence.all().size() > 1 && experiment.optimization().verdict() != Optimization::OPEN)
    blocks.push_back(fmt::format(
        "The budget left {} untried. A longer one would reach them{}.", core::count_of(untried, "change"),
        experiment.optimization().applied_revision() > 0 ? "" : ", as does " + core::resume_command(experiment)));
  blocks.push_back(verdict_text(experiment, evidence));
  std::erase(blocks, "");
  return core::join(blocks, "\n\n");
}

}  // namespace sparkd::cli
