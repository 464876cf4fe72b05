#include "core/metrics/measures.h"

#include <cmath>
#include <ranges>

namespace sparkd::core {
namespace {

using enum MeasureInfo::Kind;
using enum Measure;

bool is_amount(double value) {
  return std::isfinite(value) && value >= 0;
}

class Index {
 public:
  explicit Index(const std::vector<Family>& families) {
    for (const Family& family : families) {
      for (const Sample& sample : family.samples) samples_[plain(sample.name)].push_back(&sample);
    }
  }

  std::optional<double> value(const std::string& source, const SeriesRule& rule) const {
    double total = 0;
    for (const std::string& name : split(source, '+')) {
      const std::map<Labels, double> series = distinct(name, rule);
      if (series.empty()) return std::nullopt;
      const double share = describe(rule.measure).kind == kRatio ? static_cast<double>(series.size()) : 1;
      for (const auto& [labels, value] : series) total += value / share;
    }
    return is_amount(total) ? std::optional(total) : std::nullopt;
  }

  std::optional<Histogram> histogram(const std::string& source, const SeriesRule& rule) const {
    Histogram histogram;
    for (const auto& [labels, count] : distinct(source + "_bucket", rule)) {
      const std::optional<double> bound = labels.contains("le") ? to_number(labels.at("le")) : std::nullopt;
      if (!bound || std::isnan(*bound)) return std::nullopt;
      histogram.buckets[*bound] += count;
    }
    const std::optional<double> sum = value(source + "_sum", rule);
    const auto counts = std::views::values(histogram.buckets);
    if (!sum || !histogram.buckets.contains(INFINITY) || !std::ranges::is_sorted(counts) || counts.back() > kMaxCount)
      return std::nullopt;
    histogram.sum = *sum;
    return histogram;
  }

 private:
  // Some exporters write the colon of `vllm:` or `sglang:` as an underscore.
  static std::string plain(const std::string& name) { return replace_all(name, ":", "_"); }

  std::map<Labels, double> distinct(const std::string& name, const SeriesRule& rule) const {
    std::map<Labels, double> series;
    const auto found = samples_.find(plain(name));
    if (found == samples_.end()) return series;
    for (const Sample* sample : found->second) {
      if (!is_amount(sample->value)) continue;
      Labels labels = sample->labels;
      for (const std::string& label : rule.copies) labels.erase(label);
      double& value = series[labels];
      value = std::max(value, sample->value);
    }
    return series;
  }

  std::map<std::string, std::vector<const Sample*>> samples_;
};

void derive_ratio(std::map<Measure, double>& values, Measure ratio, Measure part, Measure whole) {
  if (values.contains(part) && values.contains(whole) && values[whole] > 0)
    values[ratio] = values[part] / values[whole];
}

}  // namespace

MeasureInfo describe(Measure measure) {
  switch (measure) {
    case kPromptTokens: return {kCounter, "prompt_tokens_total", "Tokens in prompts."};
    case kGenerationTokens: return {kCounter, "generation_tokens_total", "Tokens generated."};
    case kReportedRate: return {kGauge, "reported_tokens_per_second", "The rate of generation, as the engine has it."};
    case kDecodeSteps: return {kCounter, "decode_steps_total", "Passes of the model."};
    case kRequests: return {kCounter, "requests_total", "Requests finished."};
    case kRunning: return {kGauge, "requests_running", "Requests being worked on."};
    case kWaiting: return {kGauge, "requests_waiting", "Requests in the queue."};
    case kKvUsage: return {kRatio, "kv_cache_usage_ratio", "The share of the KV cache that is in use."};
    case kPrefixQueries: return {kCounter, "prefix_cache_query_tokens_total", "Tokens looked up in the prefix cache."};
    case kPrefixHits: return {kCounter, "prefix_cache_hit_tokens_total", "Tokens found in the prefix cache."};
    case kPrefixHitRatio: return {kRatio, "prefix_cache_hit_ratio", "The share of tokens found in the prefix cache."};
    case kDraftTokens: return {kCounter, "speculative_draft_tokens_total", "Tokens drafted."};
    case kAcceptedTokens: return {kCounter, "speculative_accepted_tokens_total", "Drafted tokens that were accepted."};
    case kAcceptance: return {kRatio, "speculative_acceptance_ratio", "The share of drafted tokens accepted."};
    case kPreemptions: return {kCounter, "preemptions_total", "Requests set back for lack of KV cache."};
    case kFirstToken: return {kHistogram, "time_to_first_token_seconds", "Time until a request's first token."};
    case kBetweenTokens: break;
  }
  return {kHistogram, "inter_token_latency_seconds", "Time between a request's tokens."};
}

Measures take_measures(const std::vector<Family>& families, const std::vector<SeriesRule>& rules) {
  const Index index(families);
  Measures measures;
  for (const SeriesRule& rule : rules) {
    for (const std::string& source : rule.sources) {
      if (describe(rule.measure).kind == kHistogram) {
        if (auto histogram = index.histogram(source, rule)) measures.histograms.emplace(rule.measure, *histogram);
      } else if (const auto value = index.value(source, rule)) {
        measures.values.emplace(rule.measure, *value);
      }
    }
  }
  derive_ratio(measures.values, kPrefixHitRatio, kPrefixHits, kPrefixQueries);
  derive_ratio(measures.values, kAcceptance, kAcceptedTokens, kDraftTokens);
  return measures;
}

}  // namespace sparkd::core
