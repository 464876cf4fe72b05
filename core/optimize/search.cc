#include "core/optimize/search.h"

#include <cmath>

#include "core/optimize/load.h"
#include "core/optimize/moves.h"

namespace sparkd::core {
namespace {

using Optimization = v1::Optimization;

v1::Trial trial_of(const Choices& choices, bool confirms) {
  v1::Trial trial;
  trial.mutable_choices()->Assign(choices.begin(), choices.end());
  trial.set_confirms(confirms);
  return trial;
}

// The verdict on the leader, which is OPEN while further launches could decide it.
Optimization::Verdict verdict_on(const Evidence& evidence) {
  if (&evidence.leader() == &evidence.present()) return Optimization::NOTHING_BETTER;
  const std::optional<Gain> gain = evidence.gain();
  if (!gain) return Optimization::OPEN;
  if (gain->pairs < kLeastPairs) return gain->ratio < 1 ? Optimization::NOTHING_BETTER : Optimization::OPEN;
  if (gain->ratio < 1 + kLeastGain) return Optimization::NOTHING_BETTER;
  if (gain->lowest > 1) return Optimization::BETTER;
  return gain->pairs < kMostPairs ? Optimization::OPEN : Optimization::NOTHING_BETTER;
}

// The two sides take turns as A B B A, so that a steady drift of the machine favours neither.
const Tried& due_side(const Evidence& evidence) {
  const size_t ours = evidence.leader().confirmed.size();
  const size_t base = evidence.present().confirmed.size();
  return ours < base || (ours == base && ours % 2 == 0) ? evidence.leader() : evidence.present();
}

// Goes by the speeds of a large model on a Spark. The warm-up and the quality gate take about as long as the load.
double guess_job_seconds(const Optimization& optimization) {
  constexpr double kPromptTokensPerSecond = 2000;
  constexpr double kReplyTokensPerSecond = 20;
  const v1::Load::Request mean = mean_request(optimization.load());
  const double prompts = (optimization.load().concurrency() + 2.0) * mean.prompt_tokens() / kPromptTokensPerSecond;
  return prompts + 2 * (load_seconds(optimization) + mean.reply_tokens() / kReplyTokensPerSecond);
}

// The choices that the search may reach before any symptom is known.
int foreseen_moves(const Optimization& optimization) {
  int moves = 0;
  for (const v1::Axis& axis : optimization.axes()) {
    const int ways = (axis.up().always() && std::cmp_less(axis.present() + 1, axis.choices_size()) ? 1 : 0) +
                     (axis.down().always() && axis.present() > 0 ? 1 : 0);
    moves += axis.ordered() ? std::min(2 * ways, axis.choices_size() - 1) : axis.choices_size() - 1;
  }
  return moves;
}

}  // namespace

double load_seconds(const Optimization& optimization) {
  return std::clamp(optimization.request().budget_s() / 240.0, 1.0, 60.0);
}

double trial_seconds(const Optimization& optimization) {
  double seconds = 0;
  int count = 0;
  for (const v1::Trial& trial : optimization.trials()) {
    if (trial.state() != v1::Trial::PASSED) continue;
    seconds += trial.seconds();
    ++count;
  }
  return count > 0 ? seconds / count : optimization.start_seconds() + guess_job_seconds(optimization);
}

double least_budget_seconds(const Optimization& optimization) {
  return (2 + 2 * kLeastPairs) * (optimization.start_seconds() + 2 * load_seconds(optimization)) +
         optimization.start_seconds();
}

int expected_trials(const Optimization& optimization) {
  const Evidence evidence(optimization);
  int done = 0;
  double left = optimization.request().budget_s() - optimization.start_seconds();
  for (const v1::Trial& trial : optimization.trials()) {
    done += trial.state() != v1::Trial::RUNNING ? 1 : 0;
    if (trial.began_unix_ms() >= optimization.began_unix_ms()) left -= trial.seconds();
  }
  if (optimization.verdict() != Optimization::OPEN || optimization.axes().empty()) return done;
  if (done == 0 && foreseen_moves(optimization) == 0) return 1;
  const int confirmed =
      evidence.leader().confirmations > 0 ? evidence.leader().confirmations + evidence.present().confirmations : 0;
  const int moves = confirmed > 0 ? 0
                    : done == 0   ? 1 + foreseen_moves(optimization)
                                  : static_cast<int>(open_moves(optimization, evidence).size());
  const double affordable = std::min<double>(left / std::max(trial_seconds(optimization), 1.0), kMaxTrials);
  return done +
         std::max(1, std::min(moves + 2 * static_cast<int>(kLeastPairs) - confirmed, static_cast<int>(affordable)));
}

std::optional<v1::Trial> next_trial(const Optimization& optimization, double seconds_left) {
  if (optimization.axes().empty() || optimization.trials_size() >= kMaxTrials) return std::nullopt;
  const Evidence evidence(optimization);
  const Tried& present = evidence.present();
  const Tried& leader = evidence.leader();
  if (!present.is_usable())
    return present.last == nullptr ? std::optional(trial_of(present.choices, false)) : std::nullopt;
  const auto seconds_of = [&](const Tried& it) {
    return it.last->state() == v1::Trial::PASSED ? it.last->seconds() : trial_seconds(optimization);
  };
  // Time is kept back to confirm a lead. A slight one needs more launches for that.
  const double pairs = double{kLeastPairs} + (leader.mean() - present.mean() < 4 * evidence.doubt() ? 1 : 0);
  const double reserve = &leader == &present ? 0 : pairs * (seconds_of(present) + seconds_of(leader));
  if (seconds_left >= seconds_of(leader) + reserve && optimization.trials_size() + 2 * kMostPairs < kMaxTrials) {
    if (const std::vector<Choices> open = open_moves(optimization, evidence); !open.empty())
      return trial_of(open.front(), false);
    if (const std::optional<Choices> again = close_call(evidence); again && present.confirmations == 0)
      return trial_of(*again, false);
  }
  const Tried& due = due_side(evidence);
  const bool keeps_failing = present.confirmations - static_cast<int>(present.confirmed.size()) > 1;
  if (verdict_on(evidence) != Optimization::OPEN || keeps_failing || seconds_left < seconds_of(due) / 2)
    return std::nullopt;
  return trial_of(due.choices, true);
}

double least_score(const Optimization& optimization, const v1::Trial& trial) {
  constexpr double kHopeless = 0.85;
  const Evidence evidence(optimization);
  const Tried* before = evidence.find(choices_of(trial));
  return before != nullptr ? 0 : kHopeless * std::exp(evidence.leader().mean());
}

Optimization::Verdict conclude(const Optimization& optimization) {
  const Evidence evidence(optimization);
  const Optimization::Verdict verdict = verdict_on(evidence);
  // With no change tried, nothing can be said.
  const bool was_cut = evidence.all().size() == 1 && !optimization.axes().empty() &&
                       (!evidence.present().is_usable() || !open_moves(optimization, evidence).empty());
  return verdict == Optimization::OPEN || was_cut ? Optimization::UNCONFIRMED : verdict;
}

}  // namespace sparkd::core
