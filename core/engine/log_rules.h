#pragma once

#include <vector>

#include "sparkd/v1/model.pb.h"

// What an engine's lines mean. They vary by version, so they only ever inform the user, and decide nothing.
namespace sparkd::core {

using LogRules = std::vector<v1::LogRule>;

// The subjects of the findings that other code looks for. They are stored, and shown by --json.
inline constexpr const char* kNcclNetworkSubject = "NCCL network";
inline constexpr const char* kMoeBackendSubject = "MoE backend";
inline constexpr const char* kTunedFileSubject = "tuned MoE file";

// A group in the pattern is the phase's percentage.
v1::LogRule phase(const char* name, const char* pattern);
v1::LogRule choice(const char* subject, const char* pattern, const char* value = "\\1");
v1::LogRule fallback(const char* subject, const char* pattern, const char* value = "\\1");

// For every engine. NCCL prints these with NCCL_DEBUG=INFO.
LogRules nccl_rules();

}  // namespace sparkd::core
