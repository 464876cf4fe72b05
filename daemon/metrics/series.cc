#include "daemon/metrics/series.h"

#include <unordered_set>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace sparkd::daemon {

struct Series::Families {
  // Null for a repeat.
  prometheus::ClientMetric* add(const std::string& name, const char* help, prometheus::MetricType type,
                                const core::Labels& labels) {
    std::string key = name;
    for (const auto& [label, value] : labels) key.append(1, '\0').append(label).append(1, '\0').append(value);
    if (!seen.insert(std::move(key)).second) return nullptr;
    const auto [place, added] = places.try_emplace(name, all.size());
    if (added) all.push_back({"sparkd_" + name, help, type});
    prometheus::ClientMetric& metric = all[place->second].metric.emplace_back();
    for (const auto& [label, value] : labels) {
      if (!value.empty()) metric.label.push_back({label, core::printable(value)});
    }
    return &metric;
  }

  std::vector<prometheus::MetricFamily> all;
  std::map<std::string, size_t> places;
  std::unordered_set<std::string> seen;
};

Series::Series() : families_(std::make_unique<Families>()) {}
Series::~Series() = default;

void Series::add_value(const std::string& name, const char* help, const core::Labels& labels, double value) {
  const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
  if (auto* metric = families_->add(name, help, type, labels)) metric->counter.value = metric->gauge.value = value;
}

void Series::add_each(const std::string& name, const char* help, core::Labels labels, const char* label,
                      const Amounts& amounts) {
  for (const v1::Amount& amount : amounts) {
    labels[label] = amount.name();
    add(name, help, labels, amount.value());
  }
}

void Series::add_histogram(const std::string& name, const char* help, const core::Labels& labels,
                           const core::Histogram& histogram) {
  auto* metric = families_->add(name, help, prometheus::MetricType::Histogram, labels);
  if (metric == nullptr) return;
  for (const auto& [bound, count] : histogram.buckets)
    metric->histogram.bucket.push_back({static_cast<uint64_t>(count), bound});
  metric->histogram.sample_count = metric->histogram.bucket.back().cumulative_count;
  metric->histogram.sample_sum = histogram.sum;
}

std::string Series::text() const {
  return prometheus::TextSerializer().Serialize(families_->all);
}

}  // namespace sparkd::daemon
