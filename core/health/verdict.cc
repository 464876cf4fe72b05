#include "core/health/verdict.h"

#include "core/health/limits.h"

namespace sparkd::core {
namespace {

using std::chrono::milliseconds;

constexpr const char* kIfSlow =
    "if it was only slow, raise `hang_timeout_s` or set `on_hang: warn`, under `sparkd:` in the recipe";

Hang hang(int rank, std::string cause, std::string remedy) {
  return {rank, fail(std::move(cause), std::move(remedy)).value()};
}

// A state is seen a sample or two after it began, so it need not have lasted quite as long as the silence.
std::optional<Hang> find_evidence(const GroupVitals& vitals, milliseconds limit, const std::string& silence) {
  const auto least = static_cast<uint64_t>(limit.count() * 3 / 4);
  const auto frozen =
      std::ranges::find_if(vitals.ranks, [&](const v1::Vitals* it) { return it->frozen_ms() >= least; });
  if (frozen != vitals.ranks.end())
    return hang(static_cast<int>(frozen - vitals.ranks.begin()), "the rank is frozen, " + silence,
                "find out what stopped its process or paused its container");
  if (std::ranges::all_of(vitals.ranks, [&](const v1::Vitals* it) { return it->idle_ms() >= least; }))
    return hang(0, "every rank is idle, " + silence, "check the link between the nodes, and each rank's log");
  // One GPU alone also spins while its peer compiles.
  if (std::ranges::all_of(vitals.ranks,
                          [&](const v1::Vitals* it) { return std::max(it->spinning_ms(), it->idle_ms()) >= least; }))
    return hang(0, "the GPUs spin at low power, as in a deadlock, " + silence,
                "if it happens again, try another image, or --enforce-eager");
  return std::nullopt;
}

}  // namespace

std::optional<GroupVitals> vitals_of(const Cluster& cluster, const v1::Group& group) {
  GroupVitals all{milliseconds::max()};
  for (const std::string& node : group.nodes()) {
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    if (!cluster.node(node).online || report == nullptr || !report->has_vitals() || report->has_trouble())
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
  if (group.attempt().stage() != v1::Attempt::READY) {
    if (vitals->quiet < limits.silence) return std::nullopt;
    return hang(0, fmt::format("the start is stuck: no rank has made progress for {} s", vitals->quiet.count() / 1000),
                fmt::format("read each rank's log; {}", kIfSlow));
  }
  const milliseconds stalled = std::min(vitals->quiet, vitals->unanswered);
  if (stalled < limits.evidence) return std::nullopt;
  const std::string silence = fmt::format("with no reply and no progress for {} s", stalled.count() / 1000);
  if (std::optional<Hang> evident = find_evidence(*vitals, limits.evidence, silence)) return evident;
  if (stalled < limits.silence) return std::nullopt;
  return hang(0, "the engine hangs, " + silence, kIfSlow);
}

}  // namespace sparkd::core
