#include "cli/experiments.h"

#include "cli/connection/find.h"
#include "cli/output/bench_json.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "core/experiments/experiment.h"
#include "platform/archive.h"

namespace sparkd::cli {
namespace {

Result<> list_experiments(const Arguments& arguments) {
  const v1::Experiments all = TRY(TRY(find_controller(LocalCluster::kResume)).list_experiments());
  if (arguments.json()) {
    print_json(all);
    return {};
  }
  std::vector<core::Strings> rows{{"NAME", "PHASE", "DONE", "STARTED", "OF"}};
  for (const v1::ExperimentStatus& it : all.experiments())
    rows.push_back({it.name(), core::name_of(it.phase()), progress_text(it), local_time(it.created_unix_ms()),
                    fmt::format("{:.60}", core::printable(it.subject()))});
  print(rows.size() > 1 ? table(rows) : "No benchmarks or tunings. Start one with `sparkd bench` or `sparkd tune`.");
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

Result<> show_experiment(const Arguments& arguments) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Experiment experiment = TRY(client.experiment(arguments.text("NAME")));
  if (arguments.has("--output")) TRY(write_outputs(client, experiment, arguments.text("--output")));
  TRY(print_results(client, experiment, arguments));
  if (experiment.phase() != v1::Experiment::SUCCEEDED)
    note(fmt::format("{} is {}{}", experiment.name(), core::name_of(core::status_of(experiment).phase()),
                     experiment.has_fault() ? ": " + experiment.fault().cause() : ""));
  return {};
}

Result<> wait_for_experiment(const Arguments& arguments) {
  return see_experiment_through(TRY(find_controller(LocalCluster::kResume)), arguments.text("NAME"), arguments);
}

Result<> resume(const Arguments& arguments) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  TRY(client.steer_experiment(arguments.text("NAME"), v1::Experiment::GO_ON));
  return see_experiment_through(client, arguments.text("NAME"), arguments);
}

Result<> end_experiment(const Arguments& arguments, v1::Experiment::Goal goal) {
  TRY(arguments.check_names_or_all("bench list"));
  const bool removes = goal == v1::Experiment::REMOVE;
  const Client client = TRY(find_controller(LocalCluster::kResume));
  core::Strings names = arguments.all("NAME");
  for (const std::string& name : arguments.all("NAME")) {
    if (!core::has_ended(TRY(client.experiment_status(name))) || removes) continue;
    note(name + " has ended already");
    std::erase(names, name);
  }
  const v1::Experiments all = TRY(client.list_experiments());
  // Those that wait go first, or each would start when the one before it ends.
  for (const v1::ExperimentStatus& it : all.experiments()) {
    if (arguments.has("--all") && (removes || !core::has_ended(it)))
      names.insert(it.phase() == v1::Experiment::RUNNING ? names.end() : names.begin(), it.name());
  }
  for (const std::string& name : names) TRY(client.steer_experiment(name, goal));
  TRY(watch_until(client, [&](const Client& current, const v1::ClusterStatus& /*status*/) {
    const Result<v1::Experiments> now = current.list_experiments();
    return now && std::ranges::none_of(now->experiments(), [&](const v1::ExperimentStatus& it) {
             return core::has(names, it.name()) && !core::has_ended(it);
           });
  }));
  const char* state = removes ? "removed" : "stopped";
  if (arguments.json()) print_json_list(state, names, {});
  for (const std::string& name : arguments.json() ? core::Strings() : names)
    print(fmt::format("{} is {}", name, state));
  return {};
}

}  // namespace

std::vector<Verb> experiment_verbs() {
  const char* help = "The benchmark or the tuning";
  const auto one = [&](std::vector<Parameter> more) {
    more.insert(more.begin(), {"NAME", "", help, Parameter::Count::kRequired});
    std::ranges::copy(result_parameters(), std::back_inserter(more));
    return more;
  };
  const std::vector<Parameter> some{
      {"NAME", "", help, Parameter::Count::kMany}, {"--all", "", "Every benchmark and every tuning"}, json_flag()};
  return {{"list", "List the benchmarks and tunings", {json_flag()}, list_experiments},
          {"show", "Print what has been measured so far",
           one({{"--output", "DIR", "Write the tools' own reports and logs into this new folder"}}), show_experiment},
          {"wait", "Show the progress, and then the results", one({}), wait_for_experiment},
          {"stop", "Stop, and keep what has been measured", some,
           [](const Arguments& it) { return end_experiment(it, v1::Experiment::STOP); }},
          {"resume", "Go on with what was stopped, has failed or was skipped", one({detach_flag()}), resume},
          {"rm", "Stop, and delete the results; a published file stays", some,
           [](const Arguments& it) { return end_experiment(it, v1::Experiment::REMOVE); }}};
}

}  // namespace sparkd::cli
