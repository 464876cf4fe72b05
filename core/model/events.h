#pragma once

#include <array>
#include <string_view>

#include "sparkd/v1/model.pb.h"

// The types of the events in `sparkd events`. Pure; any thread.
namespace sparkd::core {

// An event stores its type by name, and users' programs match on those names: add to this list, and rename nothing.
// clang-format off
#define SPARKD_EVENT_TYPES(TYPE) \
  TYPE(kAlias, "alias") \
  TYPE(kAssets, "assets") \
  TYPE(kClockCap, "clock-cap") \
  TYPE(kConfig, "config") \
  TYPE(kDatabase, "database") \
  TYPE(kDegraded, "degraded") \
  TYPE(kDiagnosed, "diagnosed") \
  TYPE(kEvicted, "evicted") \
  TYPE(kExperiment, "experiment") \
  TYPE(kExperimentDone, "experiment-done") \
  TYPE(kExperimentFailed, "experiment-failed") \
  TYPE(kExperimentStopped, "experiment-stopped") \
  TYPE(kFabricSetup, "fabric-setup") \
  TYPE(kFailed, "failed") \
  TYPE(kGaveUp, "gave-up") \
  TYPE(kGpuError, "gpu-trouble") \
  TYPE(kGpuXid, "gpu-xid") \
  TYPE(kHookFailed, "hook-failed") \
  TYPE(kHung, "hung") \
  TYPE(kIdle, "idle") \
  TYPE(kImagesDiffer, "images-differ") \
  TYPE(kKept, "kept") \
  TYPE(kKey, "key") \
  TYPE(kLinkDown, "link-down") \
  TYPE(kLinkErrors, "link-errors") \
  TYPE(kLinkFlap, "link-flap") \
  TYPE(kLinkFlapping, "link-flapping") \
  TYPE(kLinkUp, "link-up") \
  TYPE(kMemoryLow, "memory-low") \
  TYPE(kMove, "move") \
  TYPE(kNcclProbe, "nccl-probe") \
  TYPE(kNcclSockets, "nccl-sockets") \
  TYPE(kNewAddress, "new-address") \
  TYPE(kNodeBack, "node-back") \
  TYPE(kNodeDrained, "node-drained") \
  TYPE(kNodeJoined, "node-joined") \
  TYPE(kNodeOffline, "node-offline") \
  TYPE(kNodeOnline, "node-online") \
  TYPE(kNodeRefused, "node-refused") \
  TYPE(kNodeRemoved, "node-removed") \
  TYPE(kNodeUndrained, "node-undrained") \
  TYPE(kOptimizing, "optimizing") \
  TYPE(kOutputsLeft, "outputs-left") \
  TYPE(kPcieError, "pcie-error") \
  TYPE(kPlainStart, "plain-start") \
  TYPE(kPointFailed, "point-failed") \
  TYPE(kProfile, "profile") \
  TYPE(kReady, "ready") \
  TYPE(kReasoningCutOff, "reasoning-cut-off") \
  TYPE(kRecovered, "recovered") \
  TYPE(kRejected, "rejected") \
  TYPE(kRemove, "remove") \
  TYPE(kRemoved, "removed") \
  TYPE(kReplacing, "replacing") \
  TYPE(kRestart, "restart") \
  TYPE(kRestarting, "restarting") \
  TYPE(kRestored, "restored") \
  TYPE(kRollback, "rollback") \
  TYPE(kRollbackFailed, "rollback-failed") \
  TYPE(kRolloutDone, "rollout-done") \
  TYPE(kRolloutFailed, "rollout-failed") \
  TYPE(kRun, "run") \
  TYPE(kSecret, "secret") \
  TYPE(kSession, "session") \
  TYPE(kSettings, "settings") \
  TYPE(kSlowStart, "slow-start") \
  TYPE(kStandby, "standby") \
  TYPE(kStart, "start") \
  TYPE(kStartFailed, "start-failed") \
  TYPE(kStarting, "starting") \
  TYPE(kStop, "stop") \
  TYPE(kStopped, "stopped") \
  TYPE(kStoreFailed, "store-failed") \
  TYPE(kSucceeded, "succeeded") \
  TYPE(kTest, "test") \
  TYPE(kToken, "token") \
  TYPE(kTrial, "trial") \
  TYPE(kTuned, "tuned") \
  TYPE(kUpgrade, "upgrade") \
  TYPE(kWaiting, "waiting") \
  TYPE(kWanted, "wanted") \
  TYPE(kWebhook, "webhook")

#define SPARKD_ENUMERATOR(enumerator, name) enumerator,
#define SPARKD_NAME(enumerator, name) std::string_view(name),
enum class EventType : unsigned char { SPARKD_EVENT_TYPES(SPARKD_ENUMERATOR) };
inline constexpr std::array kEventTypeNames{SPARKD_EVENT_TYPES(SPARKD_NAME)};
// clang-format on

inline bool has_type(const v1::Event& event, EventType type) {
  return event.type() == kEventTypeNames.at(static_cast<size_t>(type));
}

inline v1::Event event_of(EventType type, const std::string& message, v1::Event::Severity severity) {
  v1::Event event;
  event.set_type(std::string(kEventTypeNames.at(static_cast<size_t>(type))));
  event.set_message(message);
  event.set_severity(severity);
  return event;
}

}  // namespace sparkd::core
