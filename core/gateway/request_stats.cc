#include "core/gateway/request_stats.h"

namespace sparkd::core {

Strings notes_on(const RequestRecord& record) {
  Strings notes;
  if (!record.wait_reason.empty()) notes.push_back("waited: " + record.wait_reason);
  if (record.moved) notes.emplace_back("its conversation moved to this replica");
  if (record.resent) notes.emplace_back("sent again, after an engine was lost");
  if (record.lowered_limit) notes.emplace_back("its limit on tokens was lowered to fit the context");
  if (record.ran_out_while_reasoning) notes.emplace_back("spent all its tokens on reasoning");
  return notes;
}

void EndedRequests::add(RequestRecord record) {
  if (record.path.empty()) return;
  if (!record.model.empty()) {
    Sum& sum = usage[{record.key, record.used_model}];
    ++sum.requests;
    sum.failed += record.error.empty() ? 0 : 1;
    sum.tokens.add(record.tokens);
  }
  if (latest.size() == kRequestsKept) latest.pop_front();
  latest.push_back(std::move(record));
}

void DurationHistogram::add(double seconds) {
  ++counts.at(std::ranges::lower_bound(kBounds, seconds) - kBounds.begin());
  sum += seconds;
}

void record_request(RequestStatsMap& stats, const RequestRecord& record) {
  RequestStats& entry = stats[{record.model, record.key}];
  ++entry.requests[record.status];
  if (!record.error.empty()) ++entry.errors[record.error];
  entry.tokens.add(record.tokens);
  entry.lowered_limits += record.lowered_limit ? 1 : 0;
  entry.moved += record.moved ? 1 : 0;
  entry.resent += record.resent ? 1 : 0;
  entry.ran_out_while_reasoning += record.ran_out_while_reasoning ? 1 : 0;
  if (record.queue_seconds) entry.queue.add(*record.queue_seconds);
  if (record.first_token_seconds) entry.first_token.add(*record.first_token_seconds);
}

void prune_request_stats(RequestStatsMap& stats, const Routes& routes) {
  Strings keys{kNoKey, kChatKey};
  for (const auto& [hash, key] : routes.keys) keys.push_back(key.name);
  std::erase_if(stats, [&](const auto& it) {
    const auto& [model, key] = it.first;
    return !has(keys, key) || (!model.empty() && !routes.models.contains(model));
  });
}

}  // namespace sparkd::core
