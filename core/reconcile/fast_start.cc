#include "core/reconcile/fast_start.h"

#include "core/admission/node_memory.h"
#include "core/model/health_limits.h"
#include "core/model/startup.h"
#include "core/reconcile/answers.h"
#include "core/reconcile/known_images.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/timers.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

constexpr int kMaxLoaderFailures = 32;

const v1::KnownImage* known_image_of(const Cluster& cluster, const v1::RankSpec& spec, const v1::RankReport* report) {
  return find_known_image(cluster, image_of(spec, report), report == nullptr);
}

std::string reason_to_start_plainly(const v1::Plan& plan, const v1::KnownImage* known) {
  if (known == nullptr || known->fast_start_failure().empty() || plan.supervision().has_fast_start()) return "";
  return fmt::format("a fast start has failed with this image: {}; -o sparkd.fast_start=true tries again",
                     known->fast_start_failure());
}

// Returns the first rank's image, with all that is known of it.
v1::KnownImage first_image_of(const Cluster& cluster, const v1::Group& group) {
  const v1::RankSpec& spec = group.attempt().plan().ranks(0).spec();
  const v1::RankReport& report = *cluster.report(group.nodes(0), group.attempt().id());
  const v1::KnownImage* known = known_image_of(cluster, spec, &report);
  v1::KnownImage image = known != nullptr ? *known : image_of(spec, &report);
  image.set_name(spec.sandbox().image());
  return image;
}

std::string model_of(const v1::Plan& plan) {
  const v1::RankSpec& spec = plan.ranks(0).spec();
  if (!spec.required_paths().empty()) return spec.required_paths(0);
  return spec.models().empty() ? "" : spec.models(0).repository();
}

std::string plain_start_key(const v1::Group& group) {
  const auto image = group.outcome().images().find(group.nodes(0));
  return fingerprint(fmt::format("{} {} {}", model_of(group.attempt().plan()), group.nodes_size(),
                                 image != group.outcome().images().end() ? image->second.identity() : ""));
}

// A cold cache or another flag can make these phases many times as long in a sound start.
int64_t comparable_ms(int64_t since_release, const v1::PhaseTimes& times) {
  for (const v1::StartPhase phase : {v1::PROBE, v1::COMPILE, v1::AUTOTUNE, v1::GRAPHS})
    since_release -= ms_in(times, phase);
  return since_release;
}

bool preloads(const v1::Attempt& attempt) {
  return std::ranges::any_of(attempt.plan().ranks(), [](const v1::RankPlan& it) { return it.release().has_preload(); });
}

bool is_plain_retry(const v1::Attempt& attempt) {
  return !attempt.replaces().empty() && !attempt.plain_reason().empty();
}

v1::LoaderChoice engines_own_loader(std::string reason) {
  v1::LoaderChoice choice;
  choice.set_reason(std::move(reason));
  return choice;
}

v1::LoaderChoice choose_loader(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                               const v1::KnownImage& image, const v1::ModelFacts& model) {
  const v1::Plan& plan = group.attempt().plan();
  const v1::Loader& loader = plan.loader();
  if (!is_in(loader.versions(), image.engine_version()))
    return engines_own_loader(fmt::format("{} is only for versions from {} and before {}, and this is {}",
                                          loader.name(), loader.versions().since(), loader.versions().before(),
                                          image.engine_version()));
  if (has(image.loader_failures(), model_of(plan)) && !plan.supervision().has_fast_start())
    return engines_own_loader(loader.name() + " has failed with this model and image");
  if (model.largest_safetensors_bytes() == 0 || model.has_e8m0_scales())
    return engines_own_loader(loader.name() + " is not known to read this model's files");
  const uint64_t held = loader.files_in_memory() * model.largest_safetensors_bytes();
  for (const std::string& node : group.nodes()) {
    const std::optional<NodeMemory> memory = node_memory(cluster, node, workload, plan.supervision());
    if (!memory) return engines_own_loader(loader.name() + " gains nothing where the GPU has memory of its own");
    if (held + weights_per_rank(plan.demand(), model) + memory->floor >
        less_or_zero(memory->available + (group.attempt().overlaps() ? 0 : memory->replaced),
                     memory->reserved_by_others))
      return engines_own_loader(fmt::format("{} holds {} beside the weights, which {} cannot spare", loader.name(),
                                            memory_text(held), cluster.node(node).node.name()));
  }
  v1::LoaderChoice choice;
  choice.set_name(loader.name());
  choice.set_reason(
      fmt::format("it reads each file whole, and the {} that it holds fit beside the weights", memory_text(held)));
  return choice;
}

}  // namespace

bool adapt_next_rank(const Cluster& cluster, v1::Group& group) {
  v1::Attempt& attempt = *group.mutable_attempt();
  for (int number = 0; number < attempt.plan().ranks_size(); ++number) {
    v1::RankPlan& rank = *attempt.mutable_plan()->mutable_ranks(number);
    const NodeView& node = cluster.node(group.nodes(number));
    const v1::RankReport* report = cluster.report(group.nodes(number), attempt.id());
    if (rank.adapted() || report == nullptr || report->phase() != v1::RankReport::PREPARED) continue;
    rank.set_adapted(true);
    v1::Release& release = *rank.mutable_release();
    const std::string& version = report->engine_version();
    for (const v1::Workaround& it : rank.workarounds()) {
      if (version.empty() || !is_in(it.versions(), version)) continue;
      release.mutable_env()->MergeFrom(it.env());
      release.mutable_prelude()->MergeFrom(it.prelude());
    }
    const std::string reason = reason_to_start_plainly(attempt.plan(), known_image_of(cluster, rank.spec(), report));
    if (release.has_preload() && !reason.empty()) attempt.set_plain_reason(reason);
    if (version.empty() || !reason.empty()) release.clear_preload();
    rank.set_parks(release.has_preload() && node.report.health().memory_available_bytes() >= kMemoryToPark);
    return true;
  }
  return false;
}

bool is_importing(const Cluster& cluster, const v1::Group& group) {
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const v1::RankReport* report = cluster.report(group.nodes(rank), group.attempt().id());
    if (group.attempt().plan().ranks(rank).parks() &&
        (report == nullptr || report->parking().state() == v1::Parking::IMPORTING))
      return true;
  }
  return false;
}

ForeseenStart foresee_start(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                            const v1::ModelFacts& model) {
  const v1::Plan& plan = group.attempt().plan();
  const v1::KnownImage* known = known_image_of(cluster, plan.ranks(0).spec(), nullptr);
  ForeseenStart start{plan};
  if (plan.ranks(0).release().has_preload()) start.plain_reason = reason_to_start_plainly(plan, known);
  if (!plan.has_loader()) return start;
  if (group.outcome().has_loader()) {
    start.loader = group.outcome().loader();
  } else if (known != nullptr && model.weight_bytes() > 0) {
    start.loader = choose_loader(cluster, workload, group, *known, model);
  }
  for (int rank = 0; rank < plan.ranks_size(); ++rank)
    *start.plan.mutable_ranks(rank)->mutable_release() =
        release_of(plan, rank, start.loader && !start.loader->name().empty());
  return start;
}

void settle_loader(const Cluster& cluster, const std::string& workload, v1::Group& group) {
  v1::Attempt& attempt = *group.mutable_attempt();
  if (!attempt.plan().has_loader() || is_plain_retry(attempt)) return;
  const v1::KnownImage image = first_image_of(cluster, group);
  const auto has_same_version = [&](const std::string& node) {
    return cluster.report(node, attempt.id())->engine_version() == image.engine_version();
  };
  if (image.engine_version().empty() || !std::ranges::all_of(group.nodes(), has_same_version)) return;
  if (const std::string flag = words_of(attempt.plan().loader().flags()).front();
      lacks_optional_flag(cluster, group, flag))
    *group.mutable_outcome()->mutable_loader() = engines_own_loader("this build of the engine has no " + flag);
  if (!group.outcome().has_loader())
    *group.mutable_outcome()->mutable_loader() =
        choose_loader(cluster, workload, group, image, cluster.report(group.nodes(0), attempt.id())->model());
  attempt.set_uses_loader(group.outcome().loader().name() == attempt.plan().loader().name());
}

v1::Release release_of(const v1::Plan& plan, int rank, bool with_loader) {
  const v1::RankPlan& own = plan.ranks(rank);
  v1::Release release = own.release();
  if (with_loader && own.loader_place() > 0)
    release.mutable_command()->insert(own.loader_place(), plan.loader().flags());
  if (with_loader && own.cached_loader_place() > 0)
    release.mutable_cached_command()->insert(own.cached_loader_place(), plan.loader().flags());
  return release;
}

bool is_shortened(const v1::Attempt& attempt) {
  return attempt.uses_loader() || preloads(attempt);
}

std::optional<Hang> find_stalled_fast_start(const Cluster& cluster, const v1::Workload& workload,
                                            const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  const std::optional<GroupVitals> vitals = vitals_of(cluster, group);
  if (attempt.stage() != v1::Attempt::RELEASED || !is_shortened(attempt) || !vitals ||
      attempt.plan().supervision().only_warn() || attempt.stage_unix_ms_size() <= v1::Attempt::RELEASED)
    return std::nullopt;
  // The hooks that follow the first reply may take any time.
  if (has_logged(cluster, group, 0, v1::FIRST_REPLY)) return std::nullopt;
  const int64_t elapsed = time_in_state(cluster, group).count();
  const v1::Ledger ledger = ledger_of(cluster, group, attempt.stage_unix_ms(v1::Attempt::RELEASED) + elapsed);
  // While one rank compiles, the others wait for it.
  int64_t taken = elapsed;
  for (const v1::PhaseTimes& rank : ledger.ranks()) taken = std::min(taken, comparable_ms(elapsed, rank));
  if (const v1::PlainStart& plain = workload.last_plain_start();
      plain.key() == plain_start_key(group) && taken > 2 * plain.ms())
    return Hang{0, fail(fmt::format("it has taken twice the {:.0f} s of the last plain start",
                                    static_cast<double>(plain.ms()) / 1000))
                       .value()};
  const HealthLimits limits(attempt.plan().supervision());
  const auto idles = [&](const v1::Vitals* it) {
    return std::cmp_greater(it->idle_ms(), limits.stall_timeout.count() / 2);
  };
  if (vitals->quiet < (std::ranges::all_of(vitals->ranks, idles) ? limits.stall_timeout : limits.hang_timeout))
    return std::nullopt;
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    if (has_logged(cluster, group, rank, v1::WEIGHTS)) return std::nullopt;
  }
  return Hang{
      0, fail(fmt::format("it has stalled for {} s before loading its weights", vitals->quiet.count() / 1000)).value()};
}

v1::Attempt repeated_attempt(const v1::Attempt& failed) {
  v1::Attempt next;
  next.set_id(fingerprint(failed.id()));
  next.set_replaces(failed.id());
  next.set_created_unix_ms(failed.created_unix_ms());
  next.set_restart(failed.restart());
  next.set_follows(failed.follows());
  next.set_overlaps(failed.overlaps());
  next.set_stands_in(failed.stands_in());
  next.set_relieves(failed.relieves());
  *next.mutable_plan() = failed.plan();
  for (v1::RankPlan& rank : *next.mutable_plan()->mutable_ranks()) {
    rank.clear_parks();
    if (failed.has_probe() && !rank.probe_line().empty())
      rank.mutable_release()->mutable_prelude()->DeleteSubrange(static_cast<int>(rank.probe_place()), 1);
  }
  return next;
}

v1::Attempt plain_attempt(const Cluster& cluster, const v1::Group& group, const std::string& cause) {
  v1::Attempt plain = repeated_attempt(group.attempt());
  plain.set_plain_reason(cause);
  plain.set_blames_loader(!preloads(group.attempt()));
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    plain.mutable_plan()->mutable_ranks(rank)->mutable_release()->clear_preload();
    if (group.attempt().uses_loader() && has_logged(cluster, group, rank, v1::WEIGHTS)) plain.set_blames_loader(true);
  }
  return plain;
}

// A failure is the fast start's only if the plain one then works.
void learn_from_start(const Cluster& cluster, Change& change, v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  v1::KnownImage image = first_image_of(cluster, group);
  if (image.engine_version().empty()) return;
  auto& failures = *image.mutable_loader_failures();
  if (attempt.blames_loader() || attempt.uses_loader())
    failures.erase(std::remove(failures.begin(), failures.end(), model_of(attempt.plan())), failures.end());
  if (attempt.blames_loader()) {
    if (failures.size() >= kMaxLoaderFailures) failures.erase(failures.begin());
    failures.Add(model_of(attempt.plan()));
    *group.mutable_outcome()->mutable_loader() =
        engines_own_loader(attempt.plan().loader().name() + " has failed: " + attempt.plain_reason());
  } else if (is_plain_retry(attempt)) {
    image.set_fast_start_failure(attempt.plain_reason());
  } else if (const std::optional<std::string> doubt = start_finding(cluster, group, kDoubtedStart)) {
    image.set_fast_start_failure(*doubt);
  } else if (start_finding(cluster, group, kFastStart)) {
    image.clear_fast_start_failure();
  }
  change.image = {group.nodes(0), std::move(image)};
}

void note_plain_start(v1::Workload& workload, const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  if (group.outcome().ledger().fast() || attempt.uses_loader()) return;
  v1::PlainStart& plain = *workload.mutable_last_plain_start();
  plain.set_key(plain_start_key(group));
  plain.set_ms(comparable_ms(attempt.stage_unix_ms(v1::Attempt::READY) - attempt.stage_unix_ms(v1::Attempt::RELEASED),
                             group.outcome().ledger().whole()));
}

}  // namespace sparkd::core
