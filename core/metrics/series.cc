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

}  // namespace

struct Series::Families {
  void add(const std::string& name, const std::string& help, MetricType type, const Labels& labels,
           ClientMetric metric) {
    const auto [place, added] = places.try_emplace(name, all.size());
    if (added) all.push_back({name, help, type});
    if (all[place->second].type != type || !seen.emplace(place->second, labels).second) return;
    for (const auto& [label, value] : labels) metric.label.push_back({label, value});
    all[place->second].metric.push_back(std::move(metric));
  }

  std::vector<prometheus::MetricFamily> all;
  std::map<std::string, size_t> places;
  std::set<std::pair<size_t, Labels>> seen;
  std::set<std::string> reserved;  // The names that relayed histograms and summaries write their parts under.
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

void Series::add_relayed(const Family& family) {
  static const std::map<std::string, MetricType> types{{"counter", MetricType::Counter},
                                                       {"gauge", MetricType::Gauge},
                                                       {"histogram", MetricType::Histogram},
                                                       {"summary", MetricType::Summary},
                                                       {"untyped", MetricType::Untyped}};
  if (families_->reserved.contains(family.name)) return;
  const MetricType type = types.at(family.type);
  // prometheus-cpp escapes the values of labels, but not the help.
  const std::string help = replace_all(replace_all(family.help, "\\", "\\\\"), "\n", "\\n");
  if (type != MetricType::Histogram && type != MetricType::Summary) {
    for (const Sample& sample : family.samples)
      families_->add(family.name, help, type, sample.labels, scalar_metric(sample.value));
    return;
  }
  families_->reserved.insert({family.name + "_bucket", family.name + "_count", family.name + "_sum"});
  for (const auto& [labels, distribution] : distributions_in(family, type == MetricType::Histogram))
    families_->add(family.name, help, type, labels, distribution_metric(distribution, type));
}

std::string Series::text() const {
  return prometheus::TextSerializer().Serialize(families_->all);
}

}  // namespace sparkd::core
