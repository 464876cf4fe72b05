#pragma once

#include <span>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"
#include "sparkd/v1/gateway.pb.h"

// Chooses the requests that an optimization sends, from the gateway's history or from a profile. Pure; any thread.
namespace sparkd::core {

inline constexpr uint32_t kMinHistoryRequests = 10;
inline constexpr uint32_t kMaxLoadConcurrency = 256;
inline constexpr uint32_t kMaxReplyTokens = 1024;
inline constexpr uint32_t kAssumedContext = 4096;  // Where neither the engine nor its command tells.

Strings profile_names();

// `history` may have the requests of other deployments too. Prompts and replies are cut to fit the context.
Result<v1::Load> choose_load(const v1::Optimization::Request& request, std::span<const v1::RequestEntry> history,
                             const Strings& replicas, uint32_t context_tokens);

// The means over the load's requests.
v1::Load::Request mean_request(const v1::Load& load);

}  // namespace sparkd::core
