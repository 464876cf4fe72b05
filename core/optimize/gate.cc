#include "core/optimize/gate.h"

#include <cmath>

#include "core/text/sizes.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

// A model that fails some questions fails a few more or fewer from one launch to the next: one standard deviation of
// that difference is allowed. So a check that the present settings never fail must never fail.
uint32_t allowed_failures(const v1::QualityCheck& present) {
  const double failed = present.failed();
  const double spread = std::sqrt(2 * failed * (1 - failed / std::max(1U, present.total())));
  return present.failed() + (present.name() == "errors" ? 0 : static_cast<uint32_t>(spread));
}

std::optional<std::string> find_worse_answers(const v1::LoadResult& present, const v1::LoadResult& trial) {
  for (const v1::QualityCheck& check : trial.checks()) {
    const auto before = std::ranges::find(present.checks(), check.name(), &v1::QualityCheck::name);
    if (before == present.checks().end() || check.failed() <= allowed_failures(*before)) continue;
    return fmt::format("{}: {} of {} failed, against {} with the present settings; {}", check.name(), check.failed(),
                       check.total(), before->failed(), check.example());
  }
  return std::nullopt;
}

std::optional<std::string> find_short_memory(const v1::Observed& present, const v1::Observed& trial) {
  constexpr auto kClear = static_cast<int64_t>(kGiB);
  constexpr auto kJitter = static_cast<int64_t>(256 * kMiB);
  const int64_t headroom = trial.least_headroom_bytes();
  if (trial.guard_kills() > 0) return "memory: the guard made a kill";
  if (!trial.has_least_headroom_bytes() || (headroom >= std::min(kClear, present.least_headroom_bytes() - kJitter) &&
                                            (headroom > 0 || present.least_headroom_bytes() <= 0)))
    return std::nullopt;
  return fmt::format("memory: only {} was left above the floor, against {} with the present settings",
                     memory_text(std::max<int64_t>(headroom, 0)),
                     memory_text(std::max<int64_t>(present.least_headroom_bytes(), 0)));
}

}  // namespace

std::optional<std::string> find_objection(const v1::Variant& present, const v1::Variant& trial, bool may_shorten) {
  // A context that fills the free memory varies a little between launches.
  const uint64_t context = trial.setup().context_tokens();
  if (!may_shorten && context > 0 && context * 100 < present.setup().context_tokens() * 98)
    return fmt::format("context: it shrank from {} to {} tokens", present.setup().context_tokens(), context);
  if (auto worse = find_worse_answers(present.points(0).load(), trial.points(0).load())) return worse;
  return find_short_memory(present.points(0).observed(), trial.points(0).observed());
}

bool can_reject(const v1::QualityCheck& present) {
  return allowed_failures(present) < present.total();
}

std::vector<v1::Symptom> symptoms_in(const v1::Observed& observed) {
  std::vector<v1::Symptom> symptoms;
  const bool is_full = observed.preemptions() > 0 || observed.peak_kv_usage_ratio() >= 0.9;
  if (is_full) symptoms.push_back(v1::FULL_CACHE);
  // Requests that wait for room in the cache would not gain from a higher limit.
  if (!is_full && observed.peak_waiting_requests() > 0) symptoms.push_back(v1::QUEUEING);
  if (observed.has_acceptance_ratio() && observed.acceptance_ratio() < 0.4) symptoms.push_back(v1::POOR_DRAFTS);
  if (observed.acceptance_ratio() > 0.7) symptoms.push_back(v1::GOOD_DRAFTS);
  return symptoms;
}

}  // namespace sparkd::core
