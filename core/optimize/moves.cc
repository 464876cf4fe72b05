#include "core/optimize/moves.h"

#include <cmath>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

enum class Promise : unsigned char { kAsked, kExpected, kIndicated, kNew, kAgain, kFaint };

struct Move {
  size_t axis = 0;
  uint32_t choice = 0;
  Promise promise = Promise::kNew;
};

Choices moved(Choices choices, size_t axis, uint32_t choice) {
  choices[axis] = choice;
  return choices;
}

// Whether that one change has made sound settings fail.
bool is_unsound(const Evidence& evidence, size_t axis, uint32_t choice) {
  return std::ranges::any_of(evidence.all(), [&](const Tried& before) {
    const Tried* after = evidence.find(moved(before.choices, axis, choice));
    return before.is_usable() && after != nullptr && after->unsound;
  });
}

// Returns the best change in score that the move has made so far, if it has been made.
std::optional<double> known_effect(const Evidence& evidence, size_t axis, uint32_t from, uint32_t to) {
  constexpr double kLost = -std::numeric_limits<double>::infinity();
  std::optional<double> best;
  for (const Tried& before : evidence.all()) {
    const Tried* after = evidence.find(moved(before.choices, axis, to));
    if (before.is_usable() && before.choices[axis] == from && after != nullptr)
      best = std::max(best.value_or(kLost), after->is_usable() ? after->mean() - before.mean() : kLost);
  }
  return best;
}

// A step that has changed nothing is followed by the next: the value may have been far beyond what matters.
void add_steps(const v1::Axis& axis, size_t index, const Evidence& evidence, std::vector<Move>& moves) {
  const Tried& leader = evidence.leader();
  const uint32_t at = leader.choices[index];
  for (const int step : {1, -1}) {
    const v1::Axis::Direction& way = step > 0 ? axis.up() : axis.down();
    const bool urged = std::ranges::any_of(way.symptoms(), [&](int it) { return has(leader.last->symptoms(), it); });
    const bool goes_on = at != axis.present() && (step > 0) == (at > axis.present());
    const bool goes_back = at != axis.present() && !goes_on;
    if (!urged && !way.always() && !goes_back) continue;
    Promise promise = urged || goes_on ? Promise::kIndicated : goes_back ? Promise::kAgain : Promise::kNew;
    for (uint32_t choice = at + step; std::cmp_less(choice, axis.choices_size()); choice += step) {
      moves.push_back({index, choice, std::exchange(promise, Promise::kFaint)});
      const Tried* there = evidence.find(moved(leader.choices, index, choice));
      if (there == nullptr || !there->is_usable() || there->mean() < leader.mean() - 2 * evidence.doubt()) break;
    }
  }
}

// Changes that are each too small to take the lead may take it together.
Choices small_gains_together(const Evidence& evidence, const std::vector<Move>& moves) {
  const Tried& leader = evidence.leader();
  Choices together = leader.choices;
  std::vector<double> best(together.size(), leader.mean());
  for (const Move& move : moves) {
    const Tried* there = evidence.find(moved(leader.choices, move.axis, move.choice));
    if (there == nullptr || !there->is_usable() || there->mean() <= best[move.axis]) continue;
    best[move.axis] = there->mean();
    together[move.axis] = move.choice;
  }
  return together;
}

std::vector<Move> moves_from(const v1::Optimization& optimization, const Evidence& evidence) {
  const Tried& leader = evidence.leader();
  std::vector<Move> moves;
  for (size_t index = 0; const v1::Axis& axis : optimization.axes()) {
    if (axis.expected() != axis.present() && leader.choices[index] == axis.present())
      moves.push_back({index, axis.expected(), Promise::kExpected});
    if (axis.ordered()) add_steps(axis, index, evidence, moves);
    for (uint32_t choice = 0; !axis.ordered() && std::cmp_less(choice, axis.choices_size()); ++choice)
      moves.push_back({index, choice,
                       choice == axis.present() ? Promise::kAgain
                       : axis.asked()           ? Promise::kAsked
                                                : Promise::kNew});
    ++index;
  }
  return moves;
}

}  // namespace

std::vector<Choices> open_moves(const v1::Optimization& optimization, const Evidence& evidence) {
  const double far_behind = std::log(0.9);
  const Tried& leader = evidence.leader();
  if (leader.last == nullptr) return {};
  std::vector<Move> moves;
  Choices all_expected = leader.choices;
  for (Move move : moves_from(optimization, evidence)) {
    const std::optional<double> effect = known_effect(evidence, move.axis, leader.choices[move.axis], move.choice);
    const bool is_ordered = optimization.axes(static_cast<int>(move.axis)).ordered();
    if (is_unsound(evidence, move.axis, move.choice) || (effect.value_or(0) < far_behind && !is_ordered)) continue;
    if (effect && *effect < std::log1p(kLeastGain))
      move.promise = *effect < far_behind ? Promise::kFaint : Promise::kAgain;
    const auto has_choice = [&](const Tried& it) { return it.choices[move.axis] == move.choice; };
    if (move.promise == Promise::kExpected && std::ranges::none_of(evidence.all(), has_choice))
      all_expected[move.axis] = move.choice;
    moves.push_back(move);
  }
  std::ranges::stable_sort(moves, {}, &Move::promise);
  std::vector<Choices> open;
  const auto add = [&](const Choices& choices) {
    if (evidence.find(choices) == nullptr && !has(open, choices)) open.push_back(choices);
  };
  for (const Move& move : moves) {
    if (move.promise == Promise::kExpected) add(all_expected);
    add(moved(leader.choices, move.axis, move.choice));
  }
  add(small_gains_together(evidence, moves));
  return open;
}

std::optional<Choices> close_call(const Evidence& evidence) {
  constexpr size_t kMostLaunches = 4;
  const Tried& leader = evidence.leader();
  const Tried* rival = nullptr;
  double highest = std::log1p(kLeastGain);
  for (const Tried& it : evidence.all()) {
    if (&it == &leader || !it.is_usable() || std::min(it.searched.size(), leader.searched.size()) >= kMostLaunches)
      continue;
    const double error = evidence.doubt() * std::sqrt(1.0 / static_cast<double>(it.searched.size()) +
                                                      1.0 / static_cast<double>(leader.searched.size()));
    if (const double may_gain = it.mean() - leader.mean() + 2 * error; may_gain > highest) {
      highest = may_gain;
      rival = &it;
    }
  }
  if (rival == nullptr) return std::nullopt;
  return (rival->searched.size() <= leader.searched.size() ? *rival : leader).choices;
}

}  // namespace sparkd::core
