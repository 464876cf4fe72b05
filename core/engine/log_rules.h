#pragma once

#include <optional>
#include <vector>

#include "sparkd/v1/model.pb.h"

// Rules that turn an engine's log lines into start phases and findings. Logs vary by version, so a rule never fails a
// start. Pure; any thread.
namespace sparkd::core {

using LogRules = std::vector<v1::LogRule>;

// The subjects of the findings that other code looks for. They are stored, and shown by --json.
inline constexpr const char* kNcclNetworkSubject = "NCCL network";
inline constexpr const char* kMoeBackendSubject = "MoE backend";
inline constexpr const char* kTunedFileSubject = "tuned MoE file";

// A group in the pattern is the phase's percentage.
v1::LogRule phase(const char* name, std::optional<v1::StartPhase> in_ledger, const char* pattern);
v1::LogRule choice(const char* subject, const char* pattern, const char* value = "\\1");
v1::LogRule fallback(const char* subject, const char* pattern, const char* value = "\\1");

// Returns the rules that every engine gets. NCCL prints these lines with NCCL_DEBUG=INFO.
LogRules nccl_rules();
// Returns the rules for the lines of agent/payload/fast_start.
LogRules fast_start_rules();

}  // namespace sparkd::core
