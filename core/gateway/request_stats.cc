#include "core/gateway/request_stats.h"

namespace sparkd::core {

void DurationHistogram::add(double seconds) {
  ++counts.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  sum += seconds;
}

void record_request(RequestStatsMap& stats, const RequestRecord& record) {
  RequestStats& entry = stats[{record.model, record.key}];
  ++entry.requests[record.status];
  if (!record.error.empty()) ++entry.errors[record.error];
  entry.prompt_tokens += record.prompt_tokens;
  entry.generated_tokens += record.generated_tokens;
  entry.resent += record.resent ? 1 : 0;
  entry.ran_out_while_reasoning += record.ran_out_while_reasoning ? 1 : 0;
  if (record.queue_seconds) entry.queue.add(*record.queue_seconds);
  if (record.first_token_seconds) entry.first_token.add(*record.first_token_seconds);
}

void prune_request_stats(RequestStatsMap& stats, const Routes& routes) {
  Strings keys{kNoKey, kChatKey};
  for (const auto& [hash, name] : routes.keys) keys.push_back(name);
  std::erase_if(stats, [&](const auto& it) {
    const auto& [model, key] = it.first;
    return !has(keys, key) || (!model.empty() && !routes.models.contains(model));
  });
}

}  // namespace sparkd::core
