#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "core/gateway/reply_reader.h"
#include "core/gateway/routes.h"

// What the gateway records of its requests, for its metrics, its usage and its log. Pure; any thread.
namespace sparkd::core {

// The outcome of one request.
struct RequestRecord {
  std::string model;  // Empty unless the model is known, so that no client can make up metric labels.
  std::string key = kNoKey;
  unsigned status = 0;
  std::string error;
  TokenCounts tokens;
  std::optional<double> queue_seconds;
  std::optional<double> first_token_seconds;
  bool resent = false;
  bool ran_out_while_reasoning = false;
  bool lowered_limit = false;
  bool moved = false;  // Its conversation had been at another replica.

  // Only a request for a model has these.
  std::string_view path;  // An operation's, so it lives for ever.
  std::string asked_model;
  std::string used_model;  // Like `model`, but for a pattern it is what that stands for.
  std::string replica;
  std::string wait_reason;
  int64_t arrived_unix_ms = 0;
  double seconds = 0;
  double repeated_ratio = 0;  // As in v1::RequestEntry.
};

// Returns what the gateway has done to the request that may have cost time, for the log of requests.
Strings notes_on(const RequestRecord& record);

inline constexpr size_t kRequestsKept = 10000;

// The requests for models that have ended since they were last stored.
struct EndedRequests {
  struct Sum {
    uint64_t requests = 0;
    uint64_t failed = 0;
    TokenCounts tokens;
  };

  void add(RequestRecord record);

  std::deque<RequestRecord> latest;                          // At most kRequestsKept.
  std::map<std::pair<std::string, std::string>, Sum> usage;  // Of them all, keyed by API key and model.
};

struct DurationHistogram {
  static constexpr std::array kBounds{0.005, 0.025, 0.1,  0.25, 0.5,   1.0,   2.5,
                                      5.0,   10.0,  30.0, 60.0, 180.0, 600.0, 1200.0};

  void add(double seconds);

  std::array<uint64_t, kBounds.size() + 1> counts{};
  double sum = 0;
};

struct RequestStats {
  std::map<unsigned, uint64_t> requests;  // Keyed by HTTP status.
  std::map<std::string, uint64_t> errors;
  TokenCounts tokens;
  uint64_t resent = 0;
  uint64_t ran_out_while_reasoning = 0;
  uint64_t lowered_limits = 0;
  uint64_t moved = 0;
  DurationHistogram queue;
  DurationHistogram first_token;
};

// The statistics, keyed by model and API key.
using RequestStatsMap = std::map<std::pair<std::string, std::string>, RequestStats>;

void record_request(RequestStatsMap& stats, const RequestRecord& record);
// Drops the statistics of models and keys that no longer exist.
void prune_request_stats(RequestStatsMap& stats, const Routes& routes);

}  // namespace sparkd::core
