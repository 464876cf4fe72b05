#include "cli/progress/jobs.h"
#include "cli/progress/waiting.h"
#include "cli/sources/recipe_options.h"
#include "cli/verbs/verbs.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/reconcile/jobs.h"
#include "core/shell/scan.h"
#include "platform/archive.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

struct RunJobOptions : RecipeOptions {
  RunJobOptions() { parameter_of(&name).help = "The job's name (default: a new one)"; }

  Number timeout_s = duration("--timeout", "End it after so long, such as 90s or 2h");
  Text against = text("--against", "NAME",
                      "Run it beside this deployment, with OPENAI_BASE_URL, OPENAI_API_KEY and SPARKD_SERVED_NAME");
  OptionalText output = option("--output", "DIR", "Write its outputs into this new folder");
  Flag detach = detach_flag();
  Flag json = json_flag();
};

struct JobOutputOptions : JsonOptions {
  Text name = required("NAME", "The job");
  OptionalText output = option("--output", "DIR", "Write its outputs into this new folder");
};

struct EndJobOptions : JsonOptions {
  List names = positionals("NAME", "The job");
  Flag all = flag("--all", "Every job");
};

Result<> check_new_folder(const Path& folder) {
  if (!folder.empty() &&
      (!platform::exists(folder) || (platform::is_folder(folder) && platform::list_folder(folder).empty())))
    return {};
  return bad_input("the outputs need a new or an empty folder", "name another with --output", folder);
}

// If the job has several ranks, each rank's outputs get a folder. Outputs that can be had are written even if others
// cannot.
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

Result<> finish(const Client& client, const std::string& name, Show show, const std::optional<std::string>& output,
                bool json) {
  const v1::WorkloadStatus job = TRY(await_job(client, name, show));
  const std::string folder = output.value_or("");
  const Result<> written = output ? write_outputs(client, job, folder) : Result<>();
  if (json) print_json_job(job, folder);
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

Result<> run_job(const RunJobOptions& options) {
  const Failure no_command = bad_input("the job has no command",
                                       "write `sparkd job run RECIPE -- COMMAND`, or `--image IMAGE` for the recipe");
  if (options.rest.empty() && options.recipe.empty()) return no_command;
  if (options.detach && options.output)
    return bad_input("with --detach, nobody is there to write the outputs", "fetch them later with `sparkd job get`");
  if (options.output) TRY(check_new_folder(*options.output));
  v1::JobRequest request;
  core::Strings words = options.rest;
  for (std::string& word : words) word = core::shell_quote(word);
  request.mutable_job()->set_command(core::join(words, " "));
  request.mutable_job()->set_timeout_s(options.timeout_s.value_or(0));
  const LoadedBundle loaded = TRY(load_for_command(options));
  if (options.rest.empty() && !loaded.resolved.job) return no_command;
  request.set_against(options.against);
  *request.mutable_run() = loaded.request;
  request.set_node_count(options.node_count.value_or(options.nodes.size()));
  const std::string name = options.name.value_or("job-" + platform::random_hex(3));
  request.mutable_run()->set_name(name);

  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(loaded.blobs));
  const v1::IntentReply intent = TRY(client.call(&Api::RunJob, request));
  for (const std::string& warning : intent.warnings()) warn(warning);
  if (!options.detach) {
    note("The job is " + name);
    return finish(client, name, options.json ? Show::kProgress : Show::kOutput, options.output, options.json);
  }
  options.json ? print_json_job(TRY(find_job(TRY(client.status()), name)), "") : print(name);
  return {};
}

Result<> wait_for_job(const JobOutputOptions& options) {
  if (options.output) TRY(check_new_folder(*options.output));
  return finish(TRY(find_controller(LocalCluster::kResume)), options.name, Show::kProgress, options.output,
                options.json);
}

Result<> get(const JobOutputOptions& options) {
  const Client client = TRY(find_controller());
  const v1::WorkloadStatus job = TRY(find_job(TRY(client.status()), options.name));
  if (!core::has_ended(job))
    return fail(fmt::format("{} is {}", job.name(), core::name_of(job.phase())),
                fmt::format("run `sparkd job wait {} --output DIR`", job.name()));
  const std::string folder = options.output.value_or(job.name());
  TRY(write_outputs(client, job, folder));
  options.json ? print_json_job(job, folder)
               : print(platform::list_folder(folder).empty() ? job.name() + " has left no outputs"
                                                             : "The outputs are in " + folder);
  return {};
}

Result<> list_jobs(const JsonOptions& options) {
  v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  std::ranges::sort(*status.mutable_jobs(), {}, &v1::WorkloadStatus::created_unix_ms);
  if (options.json) {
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

Result<> end_job(bool remove, const EndJobOptions& options) {
  TRY(check_names_or_all(options.names, options.all, "job list"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::ClusterStatus status = TRY(client.status());
  core::Strings names = options.names;
  for (const std::string& name : names) TRY(find_job(status, name));
  for (const v1::WorkloadStatus& job : status.jobs()) {
    if (options.all && (remove || !core::has_ended(job))) names.push_back(job.name());
  }
  for (const std::string& name : names) TRY(remove ? client.remove(name) : client.stop(name));
  const core::Strings warnings = TRY(await_end(client, names));
  for (const std::string& warning : warnings) warn(warning);
  print_ended(names, remove, warnings, options.json);
  return {};
}

}  // namespace

Verb job_verb() {
  return verb_group(
      "job", "Run a command to its end on one or more nodes, and collect its outputs",
      {{"run", "Run a command in a recipe's image, with its mounts, variables and mods", run_job,
        "What follows -- is the command; a job recipe has its own. Every rank runs it, with RANK, WORLD_SIZE, "
        "MASTER_ADDR and MASTER_PORT.\n"
        "What it leaves in $SPARKD_OUTPUT is collected. Its exit status is sparkd's. Ctrl-C detaches.",
        Rest::kCommand},
       {"list", "List the jobs", list_jobs},
       job_logs_verb(),
       {"wait", "Wait for a job to end, and exit with its status", wait_for_job},
       {"get", "Fetch a job's outputs, by default into a folder of its name", get},
       {"stop", "End a job; its log and outputs stay", {end_job, false}},
       {"rm", "End a job, and delete its containers, log and outputs", {end_job, true}}});
}

}  // namespace sparkd::cli
