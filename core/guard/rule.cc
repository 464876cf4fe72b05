#include "core/guard/rule.h"

#include <algorithm>

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenPastReadings = 100ms;
constexpr auto kDriverErrorLasts = 10s;
constexpr auto kBetweenWarnings = 10min;

// Returns a pause short enough to catch the floor at the fastest that memory can be taken, 20 GB a second.
std::chrono::milliseconds pause_for(uint64_t headroom) {
  constexpr uint64_t kBytesPerMillisecond = 20'000'000;
  return std::chrono::milliseconds(std::clamp<uint64_t>(headroom / kBytesPerMillisecond, 5, 100));
}

}  // namespace

Result<uint64_t> parse_floor(const std::string& text) {
  if (text == "none" || text == "0") return 0;
  if (const uint64_t bytes = parse_size(text).value_or(0); bytes >= 16 * kMiB) return bytes;
  return bad_input(fmt::format("`{}` is not a memory floor of 16 MB or more", text),
                   "write it like 6GB, 512MB or none");
}

uint64_t floor_for(std::optional<uint64_t> of_node, std::optional<uint64_t> of_recipe) {
  return of_recipe ? std::max(*of_recipe, of_node.value_or(0)) : of_node.value_or(kDefaultFloor);
}

uint64_t floor_on(const v1::GuardSample& guard, const v1::Supervision& recipe) {
  if (!recipe.has_memory_floor_bytes()) return guard.floor_bytes();
  return floor_for(guard.floor_is_set() ? std::optional(guard.floor_bytes()) : std::nullopt,
                   recipe.memory_floor_bytes());
}

// Returns the lesser rate of two spans, so that one step down is no fall. The rate is 0 unless this reading falls too.
uint64_t GuardRule::steady_loss_in_a_second(const MemoryReading& now) const {
  const auto rate = [](const MemoryReading& from, const MemoryReading& to) {
    return less_or_zero(from.available, to.available) * 1000 / std::max<uint64_t>(1, (to.time - from.time).count());
  };
  return now.available < last_available_ ? std::min(rate(past_[5], past_[2]), rate(past_[2], now)) : 0;
}

// Healthy starts log the driver's error too, so it counts only once memory has fallen further.
bool GuardRule::falls_since_driver_error(const MemoryReading& now) {
  if (now.driver_error) driver_error_at_ = now.time;
  const bool in_distress = driver_error_at_ && now.time - *driver_error_at_ < kDriverErrorLasts &&
                           now.available < now.floor + kDistressMargin;
  driver_mark_ = in_distress ? std::max(driver_mark_, now.available) : 0;
  return less_or_zero(driver_mark_, now.available) >= 128 * kMiB;
}

Alarm GuardRule::alarm_for(const MemoryReading& now, bool driver_failed) const {
  if (now.floor == 0) return Alarm::kNone;
  if (now.available < now.floor) return Alarm::kUnderFloor;
  if (driver_failed) return Alarm::kDriver;
  const uint64_t headroom = now.available - now.floor;
  if (now.thrashing && headroom < kDistressMargin) return Alarm::kThrashing;
  if (headroom < kDistressMargin && steady_loss_in_a_second(now) > headroom) return Alarm::kFalling;
  return headroom < kWarningMargin ? Alarm::kNearFloor : Alarm::kNone;
}

// A dying victim may still take some memory before it gives all back.
bool GuardRule::still_falls(const MemoryReading& now) {
  if (!mark_) return true;
  mark_ = std::max(*mark_, now.available);
  return *mark_ - now.available >= std::min(now.victim_alive ? 512 * kMiB : 128 * kMiB, now.floor / 2);
}

GuardDecision GuardRule::judge(const MemoryReading& now) {
  GuardDecision decision{alarm_for(now, falls_since_driver_error(now))};
  const bool runs_out = decision.alarm > Alarm::kNearFloor;
  // A shortage that was there at the first reading is not our ranks' doing.
  if (!std::exchange(last_available_, now.available) && runs_out) mark_ = now.available;
  if (now.time - past_[0].time >= kBetweenPastReadings) {
    std::shift_right(past_.begin(), past_.end(), 1);
    past_[0] = now;
  }
  if (!runs_out && !now.victim_alive) mark_.reset();
  decision.kill = runs_out && still_falls(now);
  if (decision.kill) mark_ = now.available;
  const bool alarmed = decision.alarm != Alarm::kNone;
  const bool lately = warned_at_ && now.time - *warned_at_ < kBetweenWarnings;
  decision.warn = alarmed && !lately && (!alarmed_ || decision.kill);
  alarmed_ = alarmed;
  if (decision.warn) warned_at_ = now.time;
  decision.next_reading = pause_for(less_or_zero(now.available, now.floor + (now.thrashing ? kDistressMargin : 0)));
  return decision;
}

const char* describe(Alarm alarm) {
  switch (alarm) {
    case Alarm::kUnderFloor: return "fell under the floor";
    case Alarm::kDriver: return "goes on falling after it was refused to the GPU's driver (NV_ERR_NO_MEMORY)";
    case Alarm::kThrashing: return "is so short that the node thrashes";
    case Alarm::kFalling: return "falls fast enough to reach the floor within a second";
    case Alarm::kNearFloor:
    case Alarm::kNone: break;
  }
  return "is near the floor";
}

}  // namespace sparkd::core
