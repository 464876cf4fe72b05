#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "core/text/sizes.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// The memory guard's policy: the floor, and when to warn and to kill. Pure; any thread.
namespace sparkd::core {

inline constexpr uint64_t kDefaultFloor = 512 * kMiB;

// Parses "6GB" or "512MB". "none" is 0, at which the guard kills nothing.
Result<uint64_t> parse_floor(const std::string& text);
// A recipe may raise a floor that the node's owner has set, but not lower it.
uint64_t floor_for(std::optional<uint64_t> of_node, std::optional<uint64_t> of_recipe);

struct MemoryReading {
  std::chrono::milliseconds time{};  // Any monotonic clock will do.
  uint64_t available = 0;
  uint64_t floor = 0;
  bool thrashing = false;     // All tasks wait for memory for much of the time.
  bool driver_error = false;  // The GPU's driver has failed to get memory since the reading before.
  bool victim_alive = false;  // The last kill has not finished.
};

enum class Alarm : unsigned char { kNone, kNearFloor, kFalling, kThrashing, kDriver, kUnderFloor };

struct GuardDecision {
  Alarm alarm = Alarm::kNone;
  bool warn = false;  // The warning comes before the kill.
  bool kill = false;
  std::chrono::milliseconds next_reading{};
};

// Decides from each reading whether the guard warns or kills. The rule allocates no memory.
class GuardRule {
 public:
  static constexpr uint64_t kWarningMargin = 512 * kMiB;
  // A host in distress freezes before it reaches the floor. Further up than this, neither a stall, a driver's error nor
  // a fast fall is evidence: a sound engine takes tens of gigabytes for its KV cache within seconds, and then stops.
  static constexpr uint64_t kDistressMargin = 2560 * kMiB;

  GuardDecision judge(const MemoryReading& now);

 private:
  uint64_t steady_loss_in_a_second(const MemoryReading& now) const;
  bool falls_since_driver_error(const MemoryReading& now);
  Alarm alarm_for(const MemoryReading& now, bool driver_failed) const;
  bool still_falls(const MemoryReading& now);

  std::array<MemoryReading, 8> past_;  // Past readings, a tenth of a second apart, the latest first.
  std::optional<uint64_t> last_available_;
  std::optional<std::chrono::milliseconds> driver_error_at_;
  uint64_t driver_mark_ = 0;  // The most memory available since the driver's error, within the distress margin.
  std::optional<std::chrono::milliseconds> warned_at_;
  bool alarmed_ = false;
  std::optional<uint64_t> mark_;  // The most that memory has recovered to, while it stays short after a kill.
};

// Returns the words that follow "memory" in a sentence.
const char* describe(Alarm alarm);

// Returns the floor that a node's guard would use for this recipe.
uint64_t floor_on(const v1::GuardSample& guard, const v1::Supervision& recipe);

}  // namespace sparkd::core
