#include "core/reconcile/jobs.h"

#include "core/admission/node_memory.h"
#include "core/diagnosis/clues.h"
#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/model/secrets.h"
#include "core/reconcile/status.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

bool is_job(const v1::Workload& workload) {
  return workload.kind() == v1::Workload::JOB;
}

Result<> check_vacancy(const Cluster& cluster, const std::string& name) {
  const auto known = cluster.workloads.find(name);
  if (known == cluster.workloads.end()) {
    const auto jobs = std::ranges::count_if(cluster.workloads, [](const auto& it) { return is_job(it.second); });
    if (static_cast<size_t>(jobs) < kMaxJobs) return {};
    return fail(fmt::format("there are {} jobs, which is the limit", kMaxJobs), "remove some with `sparkd job rm`");
  }
  if (!is_job(known->second)) return bad_input(name + " is a deployment", "give the job another --name");
  if (std::ranges::any_of(known->second.groups(), is_active))
    return fail(fmt::format("the job {} is running", name),
                fmt::format("run `sparkd job stop {}`, or give another --name", name));
  return {};
}

// Beside a model that serves, the probe's buffers and CUDA's context must not be what wakes the guard.
Result<> check_room_for_probe(const Cluster& cluster, const std::string& name, const v1::Group& group) {
  constexpr uint64_t kNeeded = 3 * kGiB;
  for (const std::string& node : group.nodes()) {
    const std::optional<NodeMemory> room = node_memory(cluster, node, name, group.attempt().plan().supervision());
    if (!room || room->available >= room->floor + kNeeded) continue;
    return fail(fmt::format("the NCCL probe wants {} above the memory floor, and {} is available", memory_text(kNeeded),
                            memory_text(room->available)),
                "stop what serves there, or pass --links-only", cluster.node(node).node.name());
  }
  return {};
}

bool awaits_collection(const Cluster& cluster, const v1::Group& group, int rank) {
  return group.attempt().reached() != v1::Attempt::PREPARING && !group.attempt().results(rank).collected() &&
         !cluster.removed_nodes.contains(group.nodes(rank));
}

v1::Phase phase_of(const Cluster& cluster, const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  if (group.role() == v1::Group::RETIRED) return v1::Phase::REMOVING;
  if (is_live(attempt)) return attempt.stage() == v1::Attempt::PREPARING ? v1::Phase::PREPARING : v1::Phase::RUNNING;
  // As for a deployment, a node that is offline holds nobody up.
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    if (!cluster.node(group.nodes(rank)).online) continue;
    if (!has(attempt.ended_on(), group.nodes(rank)) && !attempt.succeeded()) return v1::Phase::STOPPING;
    if (awaits_collection(cluster, group, rank)) return v1::Phase::COLLECTING;
  }
  return attempt.succeeded() ? v1::Phase::SUCCEEDED : attempt.has_fault() ? v1::Phase::FAILED : v1::Phase::STOPPED;
}

}  // namespace

v1::WorkloadStatus job_status(const Cluster& cluster, const v1::Workload& workload, int64_t unix_ms) {
  v1::WorkloadStatus status = workload_status(cluster, workload, unix_ms);
  const v1::Group& group = *std::ranges::min_element(workload.groups(), {}, &v1::Group::role);
  const v1::Attempt& attempt = group.attempt();
  status.set_phase(phase_of(cluster, group));
  status.set_created_unix_ms(attempt.created_unix_ms());
  status.set_ended_unix_ms(attempt.ended_unix_ms());
  if (attempt.has_exit_status()) status.set_exit_status(attempt.exit_status());
  if (const v1::NewImage* image = new_image_of(group)) *status.mutable_new_image() = *image;
  if (const auto copies = cluster.image_copies.find(attempt.id()); copies != cluster.image_copies.end())
    status.mutable_groups(0)->mutable_ranks(0)->mutable_transfers()->Assign(copies->second.begin(),
                                                                            copies->second.end());
  for (int index = 0; index < attempt.results_size(); ++index) {
    v1::RankStatus& rank = *status.mutable_groups(0)->mutable_ranks(index);
    *rank.mutable_result() = attempt.results(index);
    if (rank.phase() == v1::Phase::STARTING) rank.set_phase(v1::Phase::RUNNING);
    if (rank.result().has_exit_status() && rank.result().exit_status() == 0) rank.set_phase(v1::Phase::SUCCEEDED);
    if (!is_live(attempt) && awaits_collection(cluster, group, index) && !cluster.node(group.nodes(index)).online)
      *rank.mutable_result()->mutable_output_fault() =
          to_fault(unavailable("the node is offline", "they are collected once it is back").value());
  }
  return status;
}

Result<Intent> run_job(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                       const AttemptInputs& inputs, const v1::Outcome& pins) {
  TRY(check_name(name, "job"));
  TRY(check_vacancy(cluster, name));
  v1::Outcome images;
  *images.mutable_images() = pins.images();
  images.mutable_serving()->set_expose(pins.serving().expose());
  v1::Group group = TRY(place_group(cluster, name, launch, inputs, images));
  if (launch.job().nccl_probe()) TRY(check_room_for_probe(cluster, name, group));
  Strings warnings = begin_attempt(*group.mutable_attempt(), inputs);
  for (int rank = 0; rank < group.nodes_size(); ++rank) group.mutable_attempt()->add_results();
  Change change = begin_change(cluster, name);
  v1::Workload& workload = change.workload;
  workload.set_kind(v1::Workload::JOB);
  workload.mutable_serving()->set_selftest(pins.serving().selftest());
  workload.set_last_revision(workload.last_revision() + 1);
  workload.clear_incidents();
  for (v1::Group& old : *workload.mutable_groups()) retire_group(old);
  group.set_revision(workload.last_revision());
  *workload.add_groups() = group;
  change.record(EventType::kRun, "asked to run the job on " + node_names(cluster, group));
  return Intent{std::move(change), inputs.attempt_id, std::move(warnings)};
}

bool notice_results(const Cluster& cluster, Change& change, v1::Group& group) {
  v1::Attempt& attempt = *group.mutable_attempt();
  for (int rank = 0; rank < attempt.results_size(); ++rank) {
    const v1::RankReport* report = cluster.report(group.nodes(rank), attempt.id());
    if (report == nullptr || !report->has_exit_status() || attempt.results(rank).has_exit_status()) continue;
    attempt.mutable_results(rank)->set_exit_status(report->exit_status());
    if (is_live(attempt) && report->exit_status() != 0 && !attempt.has_exit_status())
      attempt.set_exit_status(report->exit_status());
    return true;
  }
  const auto is_done = [](const v1::RankResult& it) { return it.has_exit_status() && it.exit_status() == 0; };
  if (!is_live(attempt) || attempt.results().empty() || !std::ranges::all_of(attempt.results(), is_done)) return false;
  attempt.set_succeeded(true);
  attempt.set_exit_status(0);
  stop_group(group);
  change.record(EventType::kSucceeded, "the job has succeeded");
  return true;
}

std::vector<Uncollected> uncollected_outputs(const Cluster& cluster) {
  std::vector<Uncollected> all;
  for (const auto& [name, workload] : cluster.workloads) {
    const v1::Group* group = find_group(workload, v1::Group::TARGET);
    for (int rank = 0; group != nullptr && rank < group->attempt().results_size(); ++rank) {
      const std::string& node = group->nodes(rank);
      if (awaits_collection(cluster, *group, rank) && has(group->attempt().ended_on(), node) &&
          cluster.node(node).online) {
        all.push_back({name, group->id(), group->attempt().id(), node, rank});
        if (new_image_of(*group) != nullptr && group->attempt().succeeded()) all.back().image = *new_image_of(*group);
      }
    }
  }
  return all;
}

std::optional<Change> note_outputs(const Cluster& cluster, const Uncollected& which, const v1::RankResult& outputs) {
  Change change{cluster.workload(which.job)};
  v1::Group* group = find_group(change.workload, v1::Group::TARGET);
  if (group == nullptr || group->attempt().id() != which.attempt) return std::nullopt;
  v1::RankResult& result = *group->mutable_attempt()->mutable_results(which.rank);
  result.MergeFrom(outputs);
  result.set_collected(true);
  for (const std::string& warning : outputs.image_warnings())
    change.record(EventType::kOutputsLeft, warning, v1::Event::WARNING);
  if (outputs.has_output_fault())
    change.record(
        EventType::kOutputsLeft,
        fmt::format("the outputs of rank {} were not collected: {}", which.rank, outputs.output_fault().cause()),
        v1::Event::WARNING);
  return change;
}

std::string job_command(const v1::Launch& launch) {
  if (const v1::NewImage& image = launch.job().image(); launch.job().has_image())
    return fmt::format("({} {})", image.baked() ? "baking" : "building", image.name());
  v1::Launch shown;
  shown.set_command(launch.job().command());
  return launch.job().nccl_probe() ? "(the NCCL probe)"
                                   : truncate_line(Masker(launch.command(), launch.env())(
                                         Masker(shown.command(), launch.env())(masked(shown).command())));
}

std::vector<v1::WorkloadStatus> job_statuses(const Cluster& cluster, int64_t unix_ms) {
  std::vector<v1::WorkloadStatus> statuses;
  for (const auto& [name, workload] : cluster.workloads) {
    if (is_job(workload)) statuses.push_back(job_status(cluster, workload, unix_ms));
  }
  return statuses;
}

}  // namespace sparkd::core
