#include <limits>

#include "daemon/metrics/metrics.h"

namespace sparkd::daemon {
namespace {

core::Histogram histogram_of(const core::DurationHistogram& durations) {
  core::Histogram histogram{.sum = durations.sum};
  double count = 0;
  for (size_t at = 0; at < durations.counts.size(); ++at) {
    count += static_cast<double>(durations.counts.at(at));
    histogram.buckets[at < core::DurationHistogram::kBounds.size() ? core::DurationHistogram::kBounds.at(at)
                                                                   : std::numeric_limits<double>::infinity()] = count;
  }
  return histogram;
}

void add_request_stats(core::Series& series, const core::Labels& labels, const core::RequestStats& stats) {
  for (const auto& [status, count] : stats.requests)
    series.add("gateway_requests_total", "Requests that have ended.",
               with_labels(labels, {{"code", std::to_string(status)}}), count);
  for (const auto& [reason, count] : stats.errors)
    series.add("gateway_errors_total", "Requests that have failed.", with_labels(labels, {{"reason", reason}}), count);
  if (labels.at("model").empty()) return;
  series.add("gateway_prompt_tokens_total", "Prompt tokens, of the replies that state them.", labels,
             stats.tokens.prompt);
  series.add("gateway_cached_tokens_total", "Prompt tokens that came from the cache, of the replies that state them.",
             labels, stats.tokens.cached.value_or(0));
  series.add("gateway_generation_tokens_total", "Generated tokens.", labels, stats.tokens.generated);
  series.add("gateway_lowered_limits_total", "Requests whose limit on tokens was lowered to fit the context.", labels,
             stats.lowered_limits);
  series.add("gateway_moved_conversations_total", "Requests that left the replica of their conversation.", labels,
             stats.moved);
  series.add("gateway_resent_total", "Requests that were sent again, after an engine was lost before its reply.",
             labels, stats.resent);
  series.add("gateway_reasoning_cut_offs_total", "Replies that reached their length with reasoning and no content.",
             labels, stats.ran_out_while_reasoning);
  series.add_histogram("gateway_queue_seconds", "From a request's arrival until it was sent to an engine.", labels,
                       histogram_of(stats.queue));
  series.add_histogram("gateway_time_to_first_token_seconds",
                       "From a streamed request's arrival until its first token.", labels,
                       histogram_of(stats.first_token));
}

}  // namespace

void add_gateway(core::Series& series, const GatewayReading& gateway) {
  series.add("gateway_up", "1 while the gateway listens.", {}, gateway.status.urls().empty() ? 0 : 1);
  series.add("gateway_connections", "Connections of clients.", {}, gateway.status.connections());
  for (const v1::GatewayStatus::Model& model : gateway.status.models()) {
    const core::Labels labels{{"deployment", model.deployment().empty() ? model.name() : model.deployment()}};
    series.add("gateway_requests_in_flight", "Requests that an engine has.", labels, model.in_flight());
    series.add("gateway_requests_waiting", "Requests that wait for an engine.", labels, model.waiting());
  }
  for (const auto& [names, stats] : gateway.request_stats)
    add_request_stats(series, {{"model", names.first}, {"key", names.second}}, stats);
}

}  // namespace sparkd::daemon
