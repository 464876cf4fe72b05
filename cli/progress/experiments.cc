#include "cli/progress/experiments.h"

#include "cli/output/bench_json.h"
#include "cli/output/bench_text.h"
#include "cli/output/optimization_text.h"
#include "cli/output/terminal.h"
#include "cli/progress/waiting.h"
#include "core/experiments/experiment.h"
#include "core/model/fault.h"

namespace sparkd::cli {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

std::string progress_text(const v1::ExperimentStatus& status) {
  if (status.total() == 0) return "-";
  return fmt::format(
      "{} of {}{}{}", status.done(), status.total(),
      status.failed_points() > 0 ? fmt::format(" ({} failed)", status.failed_points()) : "",
      status.seconds_left() > 0 ? fmt::format(", {} left", rough_duration_text(status.seconds_left())) : "");
}

Result<v1::Experiment> await_experiment(const Client& client, const std::string& name) {
  const auto began = Clock::now();
  const std::string kind = TRY(client.experiment_status(name)).kind();
  std::string last_key;
  Result<v1::Experiment> ended;
  const auto look = [&](const Client& current) -> Result<bool> {
    const v1::ExperimentStatus status = TRY(current.experiment_status(name));
    if (core::has_ended(status))
      return (ended = current.experiment(name)).map([](const auto& /*whole*/) { return true; });
    const std::string line =
        status.total() == 0 ? status.activity() : fmt::format("[{}] {}", progress_text(status), status.activity());
    // A percentage at the end of the activity changes by the second, and is not worth a new line.
    const std::string key = fmt::format(
        "{} {}", status.done(),
        line.ends_with('%') ? status.activity().substr(0, status.activity().rfind(':')) : status.activity());
    if (!status.activity().empty() && std::exchange(last_key, key) != key)
      note(fmt::format("{:6.0f} s  {}", std::chrono::duration<double>(Clock::now() - began).count(), line));
    return false;
  };
  TRY(watch_until(
      client,
      [&](const Client& current, const v1::ClusterStatus& /*status*/) {
        const Result<bool> over = look(current);
        if (!over) ended = Failure(over.error());
        return over ? *over : over.error().kind != Error::Kind::kUnavailable;
      },
      fmt::format("`sparkd {1} wait {0}` goes back to it, and `sparkd {1} stop {0}` stops it{2}.", name, kind,
                  kind == "optimize" ? " and brings the deployment back" : "")));
  return ended;
}

Result<> print_results(const Client& client, const v1::Experiment& experiment, const ResultOptions& options) {
  if (options.json) {
    print_json(experiment, TRY(client.experiment_status(experiment.name())));
  } else if (options.csv) {
    print_bytes(results_csv(compared_variants(experiment)));
  } else if (experiment.has_optimization()) {
    print(optimization_result_text(experiment));
  } else if (const std::string text = results_text(experiment, compared_variants(experiment)); !text.empty()) {
    print(text);
  }
  return {};
}

Result<> follow_experiment(const Client& client, const std::string& name, const ResultOptions& options, bool detach) {
  if (detach) {
    if (options.json) return print_results(client, TRY(client.experiment(name)), options);
    print(name);
    return {};
  }
  const v1::Experiment experiment = TRY(await_experiment(client, name));
  const Client current = TRY(client.reconnect());
  TRY(print_results(current, experiment, options));
  if (experiment.has_fault()) {
    Error error = core::to_error(experiment.fault());
    error.kind = Error::Kind::kFailed;
    return Failure(error);
  }
  if (experiment.phase() == v1::Experiment::STOPPED)
    return fail(name + " was stopped", core::resume_command(experiment) + " goes on with it");
  if (experiment.has_tuning() && !options.json)
    note("A deployment takes the file up when its recipe is next given to `sparkd run`.");
  return {};
}

std::vector<core::ComparedVariant> compared_variants(const v1::Experiment& experiment) {
  std::vector<core::ComparedVariant> variants;
  variants.reserve(experiment.variants_size());
  for (const v1::Variant& variant : experiment.variants())
    variants.push_back({fmt::format("{}/{}", experiment.name(), variants.size() + 1), variant});
  return variants;
}

}  // namespace sparkd::cli
