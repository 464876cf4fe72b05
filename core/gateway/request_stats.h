#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "core/gateway/routes.h"

// The gateway's request counters and histograms, from which its metrics are made. Pure; any thread.
namespace sparkd::core {

// These two stand in for a key's name. No real key can have either name.
inline constexpr const char* kNoKey = "(none)";
inline constexpr const char* kChatKey = "(chat)";

// The outcome of one request.
struct RequestRecord {
  std::string model;  // Empty unless the model is known, so that no client can make up metric labels.
  std::string key = kNoKey;
  unsigned status = 0;
  std::string error;
  uint64_t prompt_tokens = 0;
  uint64_t generated_tokens = 0;
  std::optional<double> queue_seconds;
  std::optional<double> first_token_seconds;
  bool resent = false;
  bool ran_out_while_reasoning = false;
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
  uint64_t prompt_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t resent = 0;
  uint64_t ran_out_while_reasoning = 0;
  DurationHistogram queue;
  DurationHistogram first_token;
};

// The statistics, keyed by model and API key.
using RequestStatsMap = std::map<std::pair<std::string, std::string>, RequestStats>;

void record_request(RequestStatsMap& stats, const RequestRecord& record);
// Drops the statistics of models and keys that no longer exist.
void prune_request_stats(RequestStatsMap& stats, const Routes& routes);

}  // namespace sparkd::core
