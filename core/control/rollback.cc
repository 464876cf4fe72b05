#include "core/control/rollback.h"

#include <google/protobuf/util/message_differencer.h>

#include "core/control/deploy.h"
#include "core/control/on_demand.h"
#include "core/model/image.h"
#include "core/plan/changes.h"
#include "core/recipe/recipe.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

// A run after a stop stores a revision even if nothing has changed.
Result<bool> runs_the_same(Sources& sources, const v1::Workload& workload, uint32_t number,
                           const v1::Outcome& outcome) {
  const v1::Group& target = *find_group(workload, v1::Group::TARGET);
  return outcome.model_commit() == target.outcome().model_commit() &&
         describe_changes(settings_of(workload, target), outcome.serving()).empty() &&
         first_image(outcome, target).identity() == first_image(target.outcome(), target).identity() &&
         describe_changes(*TRY(sources.launch(workload.name(), target.revision())),
                          TRY(sources.revision(workload.name(), number)).launch())
             .empty();
}

// Whether the last update has failed or is unfinished, and has left the first replica on a good revision.
bool stays(const v1::Workload& workload, const v1::Group& target) {
  return !has(workload.partial_revisions(), target.revision()) &&
         (find_group(workload, v1::Group::REJECTED) != nullptr ||
          (workload.uneven() && target.outcome().ready_unix_ms() > 0));
}

// What differs between two starts of one recipe, because a tag or a branch moved in between.
Strings describe_drift(const v1::Outcome& before, const v1::Outcome& after, const v1::Group& target) {
  Strings drift;
  if (!before.images().empty() && !after.images().empty() &&
      !is_same_image(first_image(before, target), first_image(after, target)))
    drift.emplace_back("image: back to its earlier content");
  if (!before.model_commit().empty() && !after.model_commit().empty() && before.model_commit() != after.model_commit())
    drift.push_back(fmt::format("model commit: {:.12} -> {:.12}", before.model_commit(), after.model_commit()));
  return drift;
}

// The request that gives the replica of that number the same recipe.
v1::DeployRequest request_for(const v1::Revision& revision, uint32_t replica) {
  v1::DeployRequest request;
  *request.mutable_bundle() = revision.bundle();
  request.mutable_bundle()->mutable_options()->set_replica(replica);
  *request.mutable_tuned() = revision.launch().tuned();
  return request;
}

}  // namespace

Result<std::map<uint32_t, v1::Outcome>> outcomes_of(const Cluster& cluster, Sources& sources, const std::string& name) {
  const uint32_t current = TRY(find_target(cluster, name))->revision();
  const v1::Serving& serving = cluster.workloads.at(name).serving();
  std::map<uint32_t, v1::Outcome> outcomes = TRY(sources.outcomes(name));
  for (auto& [number, outcome] : outcomes) {
    // Ports that were closed since are not opened again.
    if (outcome.has_serving() && outcome.serving().expose() == v1::Serving::UNFILTERED)
      outcome.mutable_serving()->set_expose(serving.expose());
    if (outcome.has_serving()) continue;
    const Result<Recipe> recipe = parse_recipe(TRY(sources.revision(name, number)).bundle());
    *outcome.mutable_serving() = recipe && number != current ? recipe->serving : serving;
    if (serving.expose() == v1::Serving::UNFILTERED) outcome.mutable_serving()->clear_expose();
  }
  return outcomes;
}

v1::ImagePin first_image(const v1::Outcome& outcome, const v1::Group& target) {
  const auto& images = outcome.images();
  if (images.contains(target.nodes(0))) return images.at(target.nodes(0));
  const auto first = std::ranges::min_element(images, {}, [](const auto& it) { return it.first; });
  return first != images.end() ? first->second : v1::ImagePin();
}

Result<uint32_t> last_good_revision(const Cluster& cluster, Sources& sources, const std::string& name) {
  const v1::Group& target = *TRY(find_target(cluster, name));
  const v1::Workload& workload = cluster.workloads.at(name);
  if (stays(workload, target)) return target.revision();
  std::tuple<bool, int64_t, uint32_t> best;
  for (const auto& [number, outcome] : TRY(outcomes_of(cluster, sources, name))) {
    if (number == target.revision() || outcome.ready_unix_ms() == 0) continue;
    const bool whole = !has(workload.partial_revisions(), number);
    const bool same = TRY(runs_the_same(sources, workload, number, outcome));
    // A partial revision that equals a good one is good, and its first replica need not start again.
    const bool mends = same && whole && has(workload.partial_revisions(), target.revision());
    const uint32_t chosen = mends && serving_group(workload) == &target ? target.revision() : number;
    if (!same || mends) best = std::max(best, {whole, outcome.ready_unix_ms(), chosen});
  }
  if (const uint32_t number = std::get<2>(best); number > 0) return number;
  return bad_input(fmt::format("no other revision of {} has ever served", name),
                   fmt::format("name one from `sparkd history {}`", name));
}

Result<Decision> roll_back_replica(const Cluster& cluster, Sources& sources, const std::string& name, uint32_t number) {
  const v1::Group& target = *TRY(find_target(cluster, name));
  const std::map<uint32_t, v1::Outcome> outcomes = TRY(outcomes_of(cluster, sources, name));
  TRY(check_not_orphaned(cluster, name));
  if (!outcomes.contains(number))
    return bad_input(fmt::format("{} has no revision {}", name, number),
                     fmt::format("`sparkd history {}` lists them", name));
  const v1::Revision revision = TRY(sources.revision(name, number));
  if (number != target.revision() && choose_other_port(cluster, name, revision.launch()))
    return copy_revision(cluster, sources, name, name, number);
  const AttemptInputs inputs = TRY(sources.attempt_inputs());
  Decision decision = TRY(start_with_room(
      cluster, name, [&](const Cluster& it) { return roll_back(it, name, revision, outcomes.at(number), inputs); }));
  for (const std::string& change : describe_changes(*TRY(sources.launch(name, target.revision())), revision.launch()))
    decision.reply.add_changes(change);
  for (const std::string& setting :
       describe_changes(settings_of(cluster.workloads.at(name), target), outcomes.at(number).serving()))
    decision.reply.add_notes("Setting " + setting);
  return decision;
}

Result<std::optional<uint32_t>> matching_revision(const Cluster& cluster, Sources& sources, const std::string& replica,
                                                  uint32_t number) {
  const v1::Group& target = *TRY(find_target(cluster, replica));
  const std::string& first = deployment_of(cluster.workloads.at(replica));
  const v1::DeployRequest wanted = request_for(TRY(sources.revision(first, number)), 0);
  const v1::Outcome pins = TRY(outcomes_of(cluster, sources, first))[number];
  std::optional<std::tuple<bool, int64_t, uint32_t>> best;
  for (const auto& [own, outcome] : TRY(outcomes_of(cluster, sources, replica))) {
    // A revision that was never released has no pins, and would take whatever the tag stands for now.
    if ((outcome.images().empty() && !pins.images().empty()) ||
        (outcome.model_commit().empty() && !pins.model_commit().empty()))
      continue;
    const v1::DeployRequest stored = request_for(TRY(sources.revision(replica, own)), 0);
    if (google::protobuf::util::MessageDifferencer::Equals(stored, wanted) &&
        describe_drift(outcome, pins, target).empty() && describe_changes(outcome.serving(), pins.serving()).empty())
      best = std::max<decltype(best)>(best, std::tuple(own == target.revision(), outcome.ready_unix_ms(), own));
  }
  return best ? std::optional(std::get<2>(*best)) : std::nullopt;
}

Result<v1::DeployRequest> request_for_revision(const Cluster& cluster, Sources& sources, const std::string& name,
                                               uint32_t number) {
  const v1::Outcome outcome = TRY(outcomes_of(cluster, sources, name))[number];
  v1::DeployRequest request = request_for(TRY(sources.revision(name, number)), 0);
  request.set_name(name);
  request.set_force(outcome.ready_unix_ms() > 0);
  request.mutable_pins()->set_model_commit(outcome.model_commit());
  *request.mutable_pins()->mutable_images() = outcome.images();
  return request;
}

Result<Decision> copy_revision(const Cluster& cluster, Sources& sources, const std::string& replica,
                               const std::string& from, uint32_t number) {
  const v1::Group& target = *TRY(find_target(cluster, replica));
  const v1::Outcome outcome = TRY(outcomes_of(cluster, sources, from))[number];
  v1::DeployRequest request =
      request_for(TRY(sources.revision(from, number)),
                  TRY(sources.revision(replica, target.revision())).bundle().options().replica());
  request.set_name(replica);
  request.set_force(outcome.ready_unix_ms() > 0);
  Candidate candidate = TRY(candidate_of(cluster, sources, request, describe_drift(target.outcome(), outcome, target)));
  candidate.resolved.serving = outcome.serving();
  candidate.pins.set_model_commit(outcome.model_commit());
  *candidate.pins.mutable_images() = outcome.images();
  return deploy_replica(cluster, sources, candidate);
}

}  // namespace sparkd::core
