#include "cli/progress/experiments.h"

#include "cli/progress/waiting.h"
#include "cli/verbs/verbs.h"
#include "core/experiments/experiment.h"
#include "platform/archive.h"

namespace sparkd::cli {
namespace {

constexpr const char* kWhichExperiment = "The benchmark, tuning or optimization";

struct ShowExperimentOptions : Options {
  Text name = required("NAME", kWhichExperiment);
  OptionalText output = option("--output", "DIR", "Write the tools' own reports and logs into this new folder");
  ResultOptions format = include<ResultOptions>();
};

struct WaitExperimentOptions : Options {
  Text name = required("NAME", kWhichExperiment);
  ResultOptions format = include<ResultOptions>();
};

struct ResumeOptions : Options {
  Text name = required("NAME", kWhichExperiment);
  Flag detach = detach_flag();
  ResultOptions format = include<ResultOptions>();
};

struct EndExperimentOptions : JsonOptions {
  List names = positionals("NAME", kWhichExperiment);
  Flag all = flag("--all", "Every benchmark, tuning and optimization");
};

Result<> list_experiments(const JsonOptions& options) {
  const v1::Experiments all = TRY(TRY(find_controller(LocalCluster::kResume)).call(&Api::ListExperiments));
  if (options.json) return print_json_result(all);
  std::vector<core::Strings> rows{{"NAME", "PHASE", "DONE", "STARTED", "OF"}};
  for (const v1::ExperimentStatus& it : all.experiments())
    rows.push_back({it.name(), core::name_of(it.phase()), progress_text(it), local_time(it.created_unix_ms()),
                    fmt::format("{:.60}", core::printable(it.subject()))});
  print(rows.size() > 1 ? table(rows)
                        : "No benchmarks, tunings or optimizations. Start one with `sparkd bench`, `sparkd tune` or "
                          "`sparkd optimize`.");
  for (const v1::ExperimentStatus& it : all.experiments()) {
    if (!it.activity().empty() || it.has_fault())
      print(fmt::format("{}: {}", it.name(), it.has_fault() ? it.fault().cause() : it.activity()));
  }
  return {};
}

Result<> write_outputs(const Client& client, const v1::Experiment& experiment, const Path& folder) {
  if (folder.empty() || !platform::list_folder(folder).empty())
    return bad_input("the files need a new or an empty folder", "name another with --output", folder);
  TRY(platform::make_folder(folder, 0755));
  for (int variant = 0; variant < experiment.variants_size(); ++variant) {
    for (int point = 0; point < experiment.variants(variant).points_size(); ++point) {
      const std::string& digest = experiment.variants(variant).points(point).output_digest();
      if (digest.empty()) continue;
      TRY(platform::write_tree(TRY(platform::unpack(TRY(client.get_blob(digest)))),
                               folder / fmt::format("variant-{}-point-{}", variant + 1, point + 1)));
    }
  }
  note(platform::list_folder(folder).empty() ? "No benchmark's tool has left a file."
                                             : "The tools' own files are in " + folder.native());
  return {};
}

Result<> show_experiment(const ShowExperimentOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Experiment experiment = TRY(client.experiment(options.name));
  if (options.output) TRY(write_outputs(client, experiment, *options.output));
  TRY(print_results(client, experiment, options.format));
  if (experiment.phase() != v1::Experiment::SUCCEEDED)
    note(fmt::format("{} is {}{}", experiment.name(), core::name_of(core::status_of(experiment).phase()),
                     experiment.has_fault() ? ": " + experiment.fault().cause() : ""));
  return {};
}

Result<> wait_for_experiment(const WaitExperimentOptions& options) {
  return follow_experiment(TRY(find_controller(LocalCluster::kResume)), options.name, options.format, false);
}

Result<v1::Empty> steer(const Client& client, const std::string& name, v1::Experiment::Goal goal) {
  auto request = named<v1::SteerRequest>(name);
  request.set_goal(goal);
  return client.call(&Api::SteerExperiment, request);
}

Result<> resume(const ResumeOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  TRY(steer(client, options.name, v1::Experiment::GO_ON));
  return follow_experiment(client, options.name, options.format, options.detach);
}

Result<> end_experiment(v1::Experiment::Goal goal, const EndExperimentOptions& options) {
  TRY(check_names_or_all(options.names, options.all, "bench list"));
  const bool removes = goal == v1::Experiment::REMOVE;
  const Client client = TRY(find_controller(LocalCluster::kResume));
  core::Strings names = options.names;
  for (const std::string& name : options.names) {
    if (!core::has_ended(TRY(client.experiment_status(name))) || removes) continue;
    note(name + " has ended already");
    std::erase(names, name);
  }
  const v1::Experiments all = TRY(client.call(&Api::ListExperiments));
  // Waiting experiments are ended first, or each would start when the one before it ends.
  for (const v1::ExperimentStatus& it : all.experiments()) {
    if (options.all && (removes || !core::has_ended(it)))
      names.insert(it.phase() == v1::Experiment::RUNNING ? names.end() : names.begin(), it.name());
  }
  for (const std::string& name : names) TRY(steer(client, name, goal));
  TRY(watch_until(client, [&](const Client& current, const v1::ClusterStatus& /*status*/) {
    const Result<v1::Experiments> now = current.call(&Api::ListExperiments);
    return now && std::ranges::none_of(now->experiments(), [&](const v1::ExperimentStatus& it) {
             return core::has(names, it.name()) && !core::has_ended(it);
           });
  }));
  print_ended(names, removes, {}, options.json);
  return {};
}

}  // namespace

std::vector<Verb> experiment_verbs() {
  return {{"list", "List the benchmarks, tunings and optimizations", list_experiments},
          {"show", "Print what has been measured so far", show_experiment},
          {"wait", "Show the progress, and then the results", wait_for_experiment},
          {"stop", "Stop, and keep what has been measured", {end_experiment, v1::Experiment::STOP}},
          {"resume", "Go on with what was stopped, has failed or was skipped", resume},
          {"rm", "Stop, and delete the results; a published file stays", {end_experiment, v1::Experiment::REMOVE}}};
}

}  // namespace sparkd::cli
