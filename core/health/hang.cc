#include "core/health/hang.h"

#include "core/model/health_limits.h"

namespace sparkd::core {
namespace {

using std::chrono::milliseconds;

constexpr const char* kIfSlow =
    "if it was only slow, raise `hang_timeout_s` or set `on_hang: warn`, under `sparkd:` in the recipe";

Hang hang(int rank, std::string cause, std::string remedy) {
  return {rank, fail(std::move(cause), std::move(remedy)).value()};
}

// A state is seen a sample or two after it began, so it need not have lasted quite as long as the silence.
bool has_lasted(uint64_t milliseconds_so_far, milliseconds limit) {
  return std::cmp_greater_equal(milliseconds_so_far, limit.count() * 3 / 4);
}

std::optional<Hang> find_stall(const GroupVitals& vitals, milliseconds limit, const std::string& silence) {
  const auto frozen =
      std::ranges::find_if(vitals.ranks, [&](const v1::Vitals* it) { return has_lasted(it->frozen_ms(), limit); });
  if (frozen != vitals.ranks.end())
    return hang(static_cast<int>(frozen - vitals.ranks.begin()), "the rank is frozen, " + silence,
                "find out what stopped its process or paused its container");
  if (std::ranges::all_of(vitals.ranks, [&](const v1::Vitals* it) { return has_lasted(it->idle_ms(), limit); }))
    return hang(0, "every rank is idle, " + silence, "check the link between the nodes, and each rank's log");
  return std::nullopt;
}

std::optional<Hang> judge_start(const GroupVitals& vitals, const HealthLimits& limits) {
  if (vitals.quiet < limits.hang_timeout) return std::nullopt;
  const std::string silence = fmt::format("with no progress for {} s", vitals.quiet.count() / 1000);
  std::optional<Hang> found = find_stall(vitals, limits.hang_timeout, silence);
  if (const auto fatal = std::ranges::find_if(vitals.ranks, &v1::Vitals::fatal); !found && fatal != vitals.ranks.end())
    found = hang(static_cast<int>(fatal - vitals.ranks.begin()), "the rank has logged a fatal error, " + silence,
                 "read its log");
  if (!found && vitals.quiet >= limits.busy()) found = hang(0, "its ranks are busy, " + silence, "read their logs");
  if (!found) return std::nullopt;
  return hang(found->rank, "the start is stuck: " + found->error.cause,
              fmt::format("{}; {}", found->error.remedy, kIfSlow));
}

std::optional<Hang> judge_serving(const GroupVitals& vitals, const HealthLimits& limits) {
  const milliseconds stalled = std::min(vitals.quiet, vitals.unanswered);
  if (stalled < limits.stall_timeout) return std::nullopt;
  const std::string silence = fmt::format("with no reply and no progress for {} s", stalled.count() / 1000);
  if (std::optional<Hang> evident = find_stall(vitals, limits.stall_timeout, silence)) return evident;
  // One GPU alone also spins while its peer compiles.
  const auto spins = [&](const v1::Vitals* it) {
    return has_lasted(std::max(it->spinning_ms(), it->idle_ms()), limits.stall_timeout);
  };
  if (std::ranges::all_of(vitals.ranks, spins))
    return hang(0, "the GPUs spin at low power, as in a deadlock, " + silence,
                "if it happens again, try another image, or --enforce-eager");
  if (stalled < (std::ranges::any_of(vitals.ranks, &v1::Vitals::may_be_queued) ? limits.busy() : limits.hang_timeout))
    return std::nullopt;
  return hang(0, "the engine hangs, " + silence, kIfSlow);
}

}  // namespace

std::optional<GroupVitals> vitals_of(const Cluster& cluster, const v1::Group& group) {
  GroupVitals all{milliseconds::max()};
  for (const std::string& node : group.nodes()) {
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    if (!cluster.node(node).online || report == nullptr || !report->has_vitals() || report->has_error() ||
        report->vitals().wants_key())
      return std::nullopt;
    all.quiet = std::min(all.quiet, milliseconds(report->vitals().quiet_ms()));
    all.unanswered = std::max(all.unanswered, milliseconds(report->vitals().unanswered_ms()));
    all.ranks.push_back(&report->vitals());
  }
  return all;
}

std::optional<Hang> find_hang(const Cluster& cluster, const v1::Group& group) {
  const std::optional<GroupVitals> vitals = vitals_of(cluster, group);
  if (!vitals) return std::nullopt;
  const HealthLimits limits(group.attempt().plan().supervision());
  return (group.attempt().stage() == v1::Attempt::READY ? judge_serving : judge_start)(*vitals, limits);
}

std::optional<Error> find_missing_key(const Cluster& cluster, const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  for (int rank = 0; rank < group.nodes_size() && attempt.stage() == v1::Attempt::RELEASED; ++rank) {
    const v1::RankReport* report = cluster.report(group.nodes(rank), attempt.id());
    if (report == nullptr || !report->vitals().wants_key()) continue;
    const bool has_one = !attempt.plan().ranks(rank).release().probe().bearer_token().empty();
    return fail(fmt::format("the engine wants an API key: it answers 401 to {}",
                            has_one ? "the one that sparkd has" : "sparkd, which has none"),
                "run it again with `-- --api-key KEY`, so that sparkd knows the key",
                fmt::format("rank {} on {}", rank, cluster.node(group.nodes(rank)).node.name()))
        .value();
  }
  return std::nullopt;
}

std::optional<std::string> describe_slow_start(const Cluster& cluster, const v1::Group& group) {
  const HealthLimits limits(group.attempt().plan().supervision());
  const std::optional<GroupVitals> vitals =
      group.attempt().stage() == v1::Attempt::RELEASED ? vitals_of(cluster, group) : std::nullopt;
  if (!vitals || vitals->quiet < limits.hang_timeout || judge_start(*vitals, limits)) return std::nullopt;
  return fmt::format("the start is slow: it is busy, and has shown no progress for {} s; it gets up to {} hours",
                     vitals->quiet.count() / 1000, std::chrono::floor<std::chrono::hours>(limits.busy()).count());
}

}  // namespace sparkd::core
