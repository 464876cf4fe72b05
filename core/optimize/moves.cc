#include "core/optimize/moves.h"

#include <cmath>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

enum class Promise : unsigned char { kAsked, kExpected, kIndicated, kNew, kAgain };

struct Move {
  size_t axis = 0;
  uint32_t choice = 0;
  Promise promise = Promise::kNew;
};

Choices moved(Choices choices, size_t axis, uint32_t choice) {
  choices[axis] = choice;
  return choices;
}

// Looks at each pair of trials that differed only on that axis. Returns the best change in score that the move has
// made, which is minus infinity if it has ever failed. Unset if it has not been made.
std::optional<double> known_effect(const Evidence& evidence, size_t axis, uint32_t from, uint32_t to) {
  constexpr double kNever = -std::numeric_limits<double>::infinity();
  std::optional<double> best;
  for (const Tried& before : evidence.all()) {
    const Tried* after = before.is_usable() ? evidence.find(moved(before.choices, axis, to)) : nullptr;
    if (after == nullptr || after == &before) continue;
    if (after->unsound) return kNever;
    if (before.choices[axis] == from)
      best = std::max(best.value_or(kNever), after->lost ? kNever : after->mean() - before.mean());
  }
  return best;
}

void add_steps(const v1::Axis& axis, size_t index, const Tried& leader, std::vector<Move>& moves) {
  const uint32_t at = leader.choices[index];
  for (const bool rises : {true, false}) {
    if (rises ? std::cmp_equal(at + 1, axis.choices_size()) : at == 0) continue;
    const v1::Axis::Direction& way = rises ? axis.up() : axis.down();
    const bool urged = std::ranges::any_of(way.symptoms(), [&](int it) { return has(leader.last->symptoms(), it); });
    const bool goes_on = at != axis.present() && rises == (at > axis.present());
    const bool goes_back = at != axis.present() && !goes_on;
    if (urged || way.always() || goes_back)
      moves.push_back({index, rises ? at + 1 : at - 1,
                       urged || goes_on ? Promise::kIndicated
                       : goes_back      ? Promise::kAgain
                                        : Promise::kNew});
  }
}

std::vector<Move> moves_from(const v1::Optimization& optimization, const Tried& leader) {
  std::vector<Move> moves;
  for (size_t index = 0; const v1::Axis& axis : optimization.axes()) {
    if (axis.expected() != axis.present() && leader.choices[index] == axis.present())
      moves.push_back({index, axis.expected(), Promise::kExpected});
    if (axis.ordered()) add_steps(axis, index, leader, moves);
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
  for (Move move : moves_from(optimization, leader)) {
    const std::optional<double> effect = known_effect(evidence, move.axis, leader.choices[move.axis], move.choice);
    if (effect.value_or(0) < far_behind) continue;
    if (effect && *effect < std::log1p(kLeastGain)) move.promise = Promise::kAgain;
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
  return open;
}

std::optional<Choices> close_call(const Evidence& evidence) {
  constexpr size_t kMostLaunches = 3;
  const Tried& leader = evidence.leader();
  const Tried* rival = nullptr;
  double highest = std::log1p(kLeastGain);
  for (const Tried& it : evidence.all()) {
    if (&it == &leader || !it.is_usable() || std::min(it.searched.size(), leader.searched.size()) >= kMostLaunches)
      continue;
    const double error = evidence.noise() * std::sqrt(1.0 / static_cast<double>(it.searched.size()) +
                                                      1.0 / static_cast<double>(leader.searched.size()));
    if (const double may_gain = it.mean() - leader.mean() + 1.5 * error; may_gain > highest) {
      highest = may_gain;
      rival = &it;
    }
  }
  if (rival == nullptr) return std::nullopt;
  return (rival->searched.size() <= leader.searched.size() ? *rival : leader).choices;
}

}  // namespace sparkd::core
