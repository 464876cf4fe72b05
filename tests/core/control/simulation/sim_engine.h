#pragma once

#include "tests/core/control/simulation/sim_node.h"

namespace sparkd::test {

// What all ranks of one attempt are doing. Unless it is hung, it is healthy, however little it answers.
class SimEngine {
 public:
  using Time = std::chrono::milliseconds;
  enum class Mood : unsigned char {
    kAnswering,
    kPrefill,
    kCompile,
    kFullQueue,
    kLinkDown,
    kOneSlotStream,
    kSlowReader,
    kFrozen,
    kIdle,
    kDeadlock,
    kBusyLoop
  };

  bool hangs() const { return mood_ >= Mood::kFrozen; }
  void hang(Dice& dice) { mood_ = static_cast<Mood>(static_cast<size_t>(Mood::kFrozen) + dice.below(4)); }

  // Each of its oddities ends with an answer.
  void live(Dice& dice, Time now) {
    using namespace std::chrono_literals;
    if (hangs() || now < until_) return;
    mood_ = mood_ == Mood::kAnswering ? static_cast<Mood>(dice.below(static_cast<size_t>(Mood::kFrozen)))
                                      : Mood::kAnswering;
    // TCP takes up to 30 s to come back from a link that was down for 15.
    constexpr std::array<Time, 7> kLongest{20s, 180s, 900s, 900s, 30s, 600s, 100s};
    until_ = now + kLongest.at(static_cast<size_t>(mood_));
  }

  void show(core::ProgressTracker& pulse, bool first_rank, Time now) const {
    using enum core::WorkSample::Gpu;
    const bool resting = (mood_ >= Mood::kLinkDown && mood_ <= Mood::kSlowReader) || mood_ == Mood::kIdle ||
                         (mood_ == Mood::kFrozen && !first_rank);
    const bool compiles = mood_ == Mood::kCompile && !first_rank;
    const auto ticks = static_cast<uint64_t>(now.count());
    core::WorkSample sample{.cpu = resting ? Time() : now, .caches = compiles ? ticks / 60'000 : 0};
    sample.frozen = mood_ == Mood::kFrozen;
    sample.gpu = resting || compiles                                   ? kIdle
                 : mood_ == Mood::kDeadlock || mood_ == Mood::kCompile ? kSpinning
                                                                       : kBusyOrUnknown;
    // Alone, a rank compiles for itself.
    if (mood_ == Mood::kCompile && alone) sample = {.cpu = now, .caches = ticks / 60'000};
    if (first_rank)
      sample.clients = {.connected = mood_ >= Mood::kFullQueue && !hangs(),
                        .backed_up = mood_ == Mood::kSlowReader,
                        .flowing = mood_ == Mood::kOneSlotStream};
    pulse.note_work(sample, now);
    if (!first_rank) return;
    pulse.note_request(now);
    if (mood_ == Mood::kAnswering) pulse.note_answer(now);
    if ((mood_ == Mood::kFullQueue && has_metrics) || mood_ == Mood::kDeadlock)
      pulse.note_series(mood_ == Mood::kFullQueue ? ticks : 0, now);
  }

  bool alone = false;
  bool has_metrics = true;

 private:
  Mood mood_ = Mood::kAnswering;
  Time until_{};
};

// A healthy start that shows no progress for longer than the limit. Only one of its ranks is at work.
struct SimSlowStart {
  enum class Work : unsigned char { kComputes, kAutotunes, kSpins, kDraws };

  void show(core::ProgressTracker& pulse, bool at_work, SimEngine::Time now) const {
    using enum core::WorkSample::Gpu;
    core::WorkSample sample{.loading = true};
    if (at_work && work == Work::kComputes) sample.cpu = now;
    if (at_work && work == Work::kAutotunes) sample.gpu = kBusyOrUnknown;
    if (work == Work::kSpins) sample.gpu = kSpinning;
    if (at_work && work == Work::kDraws) pulse.note_progress_bar();
    pulse.note_work(sample, now);
  }

  Work work = Work::kComputes;
  SimEngine::Time until{};
};

}  // namespace sparkd::test
