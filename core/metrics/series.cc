#include "core/metrics/series.h"

#include <cmath>
#include <set>

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

namespace sparkd::core {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;

// prometheus-cpp writes 16 digits, which would round the largest numbers up to one that no parser accepts.
double writable(double value) {
  return std::abs(value) > 1e308 ? value * INFINITY : value;
}

ClientMetric scalar_metric(double value) {
  ClientMetric metric;
  metric.counter.value = metric.gauge.value = metric.untyped.value = writable(value);
  return metric;
}

// The samples of one histogram or summary.
struct Distribution {
  std::map<double, double> points;  // The key is an upper bound or a quantile.
  double count = 0;
  double sum = 0;
};

ClientMetric distribution_metric(const Distribution& it, MetricType type) {
  ClientMetric metric;
  metric.histogram.sample_count = metric.summary.sample_count = static_cast<uint64_t>(it.count);
  metric.histogram.sample_sum = metric.summary.sample_sum = writable(it.sum);
  for (const auto& [key, value] : it.points) {
    if (type == MetricType::Histogram) metric.histogram.bucket.push_back({static_cast<uint64_t>(value), key});
    if (type == MetricType::Summary) metric.summary.quantile.push_back({key, writable(value)});
  }
  return metric;
}

std::map<Labels, Distribution> distributions_in(const Family& family, bool is_histogram) {
  std::map<Labels, Distribution> found;
  for (Sample sample : family.samples) {
    const std::string suffix = sample.name.substr(family.name.size());
    const auto label = sample.labels.extract(is_histogram ? "le" : "quantile");
    const double key = label ? to_number(label.mapped()).value_or(NAN) : NAN;
    const bool is_count = sample.value >= 0 && sample.value <= kMaxCount;
    if (suffix == "_sum") found[sample.labels].sum = sample.value;
    if (suffix == "_count" && is_count) found[sample.labels].count = sample.value;
    if (!std::isnan(key) && (is_histogram ? suffix == "_bucket" && is_count : suffix.empty()))
      found[sample.labels].points[writable(key)] = sample.value;
  }
  return found;
}

Labels printable_labels(Labels labels) {
  std::erase_if(labels, [](const auto& it) { return it.second.empty(); });
  for (auto& [name, value] : labels) value = printable(value);
  return labels;
}

MetricType type_of(const Family& family) {
  static const std::map<std::string, MetricType> types{{"counter", MetricType::Counter},
                                                       {"gauge", MetricType::Gauge},
                                                       {"histogram", MetricType::Histogram},
                                                       {"summary", MetricType::Summary},
                                                       {"untyped", MetricType::Untyped}};
  return types.at(family.type);
}

bool is_distribution(MetricType type) {
  return type == MetricType::Histogram || type == MetricType::Summary;
}

// Returns the names that a family takes up in a scrape.
Strings names_in(const Family& family) {
  if (!is_distribution(type_of(family))) return {family.name};
  return {family.name, family.name + "_bucket", family.name + "_count", family.name + "_sum"};
}

}  // namespace

struct Series::Families {
  void add(const std::string& name, const std::string& help, MetricType type, const Labels& labels,
           ClientMetric metric) {
    prometheus::MetricFamily& family =
        by_name.try_emplace(name, prometheus::MetricFamily{name, help, type}).first->second;
    if (!seen.emplace(&family, labels).second) return;
    for (const auto& [label, value] : labels) metric.label.push_back({label, value});
    family.metric.push_back(std::move(metric));
  }

  std::map<std::string, prometheus::MetricFamily> by_name;
  std::set<std::pair<const prometheus::MetricFamily*, Labels>> seen;
};

Series::Series() : families_(std::make_unique<Families>()) {}
Series::~Series() = default;

void Series::add_value(const std::string& name, const char* help, const Labels& labels, double value) {
  const auto type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
  families_->add("sparkd_" + name, help, type, printable_labels(labels), scalar_metric(value));
}

void Series::add_each(const std::string& name, const char* help, Labels labels, const char* label,
                      const Amounts& amounts) {
  for (const v1::Amount& amount : amounts) {
    labels[label] = amount.name();
    add(name, help, labels, amount.value());
  }
}

void Series::add_histogram(const std::string& name, const char* help, const Labels& labels,
                           const Histogram& histogram) {
  const Distribution distribution{histogram.buckets, histogram.buckets.rbegin()->second, histogram.sum};
  families_->add("sparkd_" + name, help, MetricType::Histogram, printable_labels(labels),
                 distribution_metric(distribution, MetricType::Histogram));
}

void Series::add_relayed(const std::vector<const Family*>& families) {
  std::map<std::string, std::set<std::pair<std::string, std::string>>> claims;  // The families and types for each name.
  for (const Family* family : families) {
    for (const std::string& name : names_in(*family)) claims[name].emplace(family->name, family->type);
  }
  for (const Family* family : families) {
    const bool disputed = std::ranges::any_of(names_in(*family), [&](const auto& it) { return claims[it].size() > 1; });
    const MetricType type = disputed ? MetricType::Untyped : type_of(*family);
    // prometheus-cpp escapes the values of labels, but not the help.
    const std::string help = replace_all(replace_all(family->help, "\\", "\\\\"), "\n", "\\n");
    if (is_distribution(type)) {
      for (const auto& [labels, distribution] : distributions_in(*family, type == MetricType::Histogram))
        families_->add(family->name, help, type, labels, distribution_metric(distribution, type));
    } else {
      for (const Sample& sample : family->samples)
        families_->add(sample.name, help, type, sample.labels, scalar_metric(sample.value));
    }
  }
}

std::string Series::text() && {
  std::vector<prometheus::MetricFamily> all;
  all.reserve(families_->by_name.size());
  for (auto& [name, family] : families_->by_name) all.push_back(std::move(family));
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace sparkd::core
