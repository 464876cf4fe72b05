#include "cli/connection/find.h"
#include "cli/jobs.h"
#include "cli/output/fabric_json.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_options.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/reconcile/jobs.h"
#include "core/shell/scan.h"
#include "platform/archive.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

Result<> check_new_folder(const Path& folder) {
  if (!folder.empty() &&
      (!platform::exists(folder) || (platform::is_folder(folder) && platform::list_folder(folder).empty())))
    return {};
  return bad_input("the outputs need a new or an empty folder", "name another with --output", folder);
}

// Those of several ranks each get a folder. What can be had is written even if some cannot.
Result<> write_outputs(const Client& client, const v1::WorkloadStatus& job, const Path& folder) {
  TRY(check_new_folder(folder));
  const auto& ranks = job.groups(0).ranks();
  TRY(platform::make_folder(folder, 0755));
  Result<> whole;
  for (const v1::RankStatus& rank : ranks) {
    if (rank.result().has_output_fault()) {
      Error error = core::to_error(rank.result().output_fault());
      whole =
          fail(fmt::format("the outputs of rank {} on {} are missing: {}", rank.rank(), rank.node(), one_line(error)),
               error.remedy);
    }
    if (rank.result().output_digest().empty()) continue;
    const platform::Tree tree = TRY(platform::unpack(TRY(client.get_blob(rank.result().output_digest()))));
    TRY(platform::write_tree(tree, ranks.size() > 1 ? folder / fmt::format("rank-{}", rank.rank()) : folder));
  }
  return whole;
}

Result<> finish(const Client& client, const Arguments& arguments, const std::string& name, Show show) {
  const v1::WorkloadStatus job = TRY(await_job(client, name, show));
  const std::string folder = arguments.text("--output");
  const Result<> written = arguments.has("--output") ? write_outputs(client, job, folder) : Result<>();
  if (arguments.json()) print_json_job(job, folder);
  const auto has_outputs = [](const v1::RankStatus& it) {
    return !it.result().output_digest().empty() || it.result().has_output_fault();
  };
  if (folder.empty() && std::ranges::any_of(job.groups(0).ranks(), has_outputs))
    note(fmt::format("`sparkd job get {}` fetches its outputs.", name));
  if (job.phase() == v1::Phase::SUCCEEDED) {
    TRY(written);
    note(name + " has succeeded");
    return {};
  }
  if (!written) print_error(written.error());
  Error error = job.has_fault() ? core::to_error(job.fault()) : fail(name + " was stopped", "run it again").value();
  if (show == Show::kOutput) error.output.clear();
  print_error(error);
  set_exit_status(job.exit_status() > 0 ? job.exit_status() : 1);
  return {};
}

Result<> run_job(const Arguments& arguments) {
  const Failure no_command = bad_input("the job has no command",
                                       "write `sparkd job run RECIPE -- COMMAND`, or `--image IMAGE` for the recipe");
  if (arguments.rest.empty() && !arguments.has("RECIPE")) return no_command;
  if (arguments.has("--detach") && arguments.has("--output"))
    return bad_input("with --detach, nobody is there to write the outputs", "fetch them later with `sparkd job get`");
  if (arguments.has("--output")) TRY(check_new_folder(arguments.text("--output")));
  v1::JobRequest request;
  core::Strings words = arguments.rest;
  for (std::string& word : words) word = core::shell_quote(word);
  request.mutable_job()->set_command(core::join(words, " "));
  request.mutable_job()->set_timeout_s(TRY(arguments.seconds("--timeout")));
  const Gathered gathered = TRY(gather_for_job(arguments));
  if (arguments.rest.empty() && !gathered.resolved.job) return no_command;
  request.set_against(arguments.text("--against"));
  *request.mutable_run() = gathered.request;
  request.set_node_count(TRY(node_count_of(arguments, gathered.request.bundle().options())));
  const std::string name = arguments.text("--name", "job-" + platform::random_hex(3));
  request.mutable_run()->set_name(name);

  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(gathered.blobs));
  const v1::IntentReply intent = TRY(client.run_job(request));
  for (const std::string& warning : intent.warnings()) warn(warning);
  if (!arguments.has("--detach")) {
    note("The job is " + name);
    return finish(client, arguments, name, arguments.json() ? Show::kProgress : Show::kOutput);
  }
  if (arguments.json()) {
    print_json_job(TRY(find_job(TRY(client.status()), name)), "");
  } else {
    print(name);
  }
  return {};
}

Result<> wait_for_job(const Arguments& arguments) {
  if (arguments.has("--output")) TRY(check_new_folder(arguments.text("--output")));
  return finish(TRY(find_controller(LocalCluster::kResume)), arguments, arguments.text("NAME"), Show::kProgress);
}

Result<> get(const Arguments& arguments) {
  const Client client = TRY(find_controller());
  const v1::WorkloadStatus job = TRY(find_job(TRY(client.status()), arguments.text("NAME")));
  if (!core::has_ended(job))
    return fail(fmt::format("{} is {}", job.name(), core::name_of(job.phase())),
                fmt::format("run `sparkd job wait {} --output DIR`", job.name()));
  const std::string folder = arguments.text("--output", job.name());
  TRY(write_outputs(client, job, folder));
  if (arguments.json()) {
    print_json_job(job, folder);
  } else {
    print(platform::list_folder(folder).empty() ? job.name() + " has left no outputs" : "The outputs are in " + folder);
  }
  return {};
}

Result<> list_jobs(const Arguments& arguments) {
  v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  std::ranges::sort(*status.mutable_jobs(), {}, &v1::WorkloadStatus::created_unix_ms);
  if (arguments.json()) {
    print_json_jobs(status);
    return {};
  }
  std::vector<core::Strings> rows{{"JOB", "PHASE", "EXIT", "NODES", "STARTED", "TIME", "COMMAND"}};
  for (const v1::WorkloadStatus& job : status.jobs()) {
    core::Strings nodes;
    for (const v1::RankStatus& rank : job.groups(0).ranks()) nodes.push_back(rank.node());
    const int64_t end = job.ended_unix_ms() > 0 ? job.ended_unix_ms() : status.unix_ms();
    rows.push_back({job.name(), core::name_of(job.phase()),
                    job.has_exit_status() ? std::to_string(job.exit_status()) : "-", core::join(nodes, ","),
                    local_time(job.created_unix_ms()),
                    duration_text(static_cast<double>(end - job.created_unix_ms()) / 1000),
                    fmt::format("{:.60}", core::replace_all(core::printable(job.command()), "\n", " "))});
  }
  print(rows.size() > 1 ? table(rows) : "No jobs. Start one with `sparkd job run`.");
  for (const v1::WorkloadStatus& job : status.jobs()) {
    if (!job.reason().empty()) print(fmt::format("{}: {}", job.name(), job.reason()));
  }
  return {};
}

Result<> end_job(const Arguments& arguments, bool remove) {
  TRY(arguments.check_names_or_all("job list"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::ClusterStatus status = TRY(client.status());
  core::Strings names = arguments.all("NAME");
  for (const std::string& name : names) TRY(find_job(status, name));
  for (const v1::WorkloadStatus& job : status.jobs()) {
    if (arguments.has("--all") && (remove || !core::has_ended(job))) names.push_back(job.name());
  }
  for (const std::string& name : names) TRY(remove ? client.remove(name) : client.stop(name));
  const core::Strings warnings = TRY(await_end(client, names));
  for (const std::string& warning : warnings) warn(warning);
  const char* state = remove ? "removed" : "stopped";
  if (arguments.json()) print_json_list(state, names, warnings);
  for (const std::string& name : arguments.json() ? core::Strings() : names)
    print(fmt::format("{} is {}", name, state));
  return {};
}

Verb run_job_verb(const Parameter& output) {
  Verb verb{"run", "Run a command in a recipe's image, with its mounts, variables and mods", recipe_parameters(),
            run_job};
  std::ranges::find(verb.parameters, "--name", &Parameter::names)->help = "The job's name (default: a new one)";
  verb.parameters.insert(
      verb.parameters.end(),
      {{"--nodes", "N", "Run it on N nodes (default: those of --node, or else the recipe's)"},
       {"--timeout", "TIME", "End it after so long, such as 90s or 2h"},
       {"--against", "NAME",
        "Run it beside this deployment, with OPENAI_BASE_URL, OPENAI_API_KEY and SPARKD_SERVED_NAME"},
       output,
       detach_flag(),
       json_flag()});
  verb.footer =
      "What follows -- is the command; a job recipe has its own. Every rank runs it, with RANK, WORLD_SIZE, "
      "MASTER_ADDR and MASTER_PORT.\n"
      "What it leaves in $SPARKD_OUTPUT is collected. Its exit status is sparkd's. Ctrl-C detaches.";
  verb.takes_command = true;
  return verb;
}

}  // namespace

Verb job_verb() {
  const Parameter name{"NAME", "", "The job", Parameter::Count::kRequired};
  const Parameter output{"--output", "DIR", "Write its outputs into this new folder"};
  const std::vector<Parameter> some{
      {"NAME", "", "The job", Parameter::Count::kMany}, {"--all", "", "Every job"}, json_flag()};
  Verb logs = logs_verb();
  logs.parameters.front() = name;
  logs.run = [show = logs.run](const Arguments& arguments) -> Result<> {
    TRY(find_job(TRY(TRY(find_controller()).status()), arguments.text("NAME")));
    return show(arguments);
  };
  std::erase_if(logs.parameters,
                [](const Parameter& it) { return it.names == "--rejected" || it.names == "--failed"; });
  Verb verb{"job", "Run a command to its end on one or more nodes, and collect its outputs"};
  verb.verbs = {
      run_job_verb(output),
      {"list", "List the jobs", {json_flag()}, list_jobs},
      logs,
      {"wait", "Wait for a job to end, and exit with its status", {name, output, json_flag()}, wait_for_job},
      {"get", "Fetch a job's outputs, by default into a folder of its name", {name, output, json_flag()}, get},
      {"stop", "End a job; its log and outputs stay", some, [](const Arguments& it) { return end_job(it, false); }},
      {"rm", "End a job, and delete its containers, log and outputs", some,
       [](const Arguments& it) { return end_job(it, true); }}};
  return verb;
}

}  // namespace sparkd::cli
