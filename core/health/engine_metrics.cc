#include "core/health/engine_metrics.h"

#include "core/engine/registry.h"
#include "core/model/secrets.h"

namespace sparkd::core {
namespace {

const v1::Attempt* running_attempt(const v1::Workload& workload, const std::string& node_id, const std::string& id) {
  for (const v1::Group& group : workload.groups()) {
    if (group.attempt().id() == id && is_live(group.attempt()) && has(group.nodes(), node_id)) return &group.attempt();
  }
  return nullptr;
}

// Every engine's names are tried, since a `generic` recipe may run any of them.
const std::vector<SeriesRule>& all_rules() {
  static const std::vector<SeriesRule> rules = [] {
    std::vector<SeriesRule> all;
    for (const Engine* engine : all_engines())
      all.insert(all.end(), engine->traits.series.begin(), engine->traits.series.end());
    return all;
  }();
  return rules;
}

// An engine may not use our names, or those that Prometheus writes itself.
bool is_reserved(const std::string& name) {
  return name == "up" || name.starts_with("sparkd_") || name.starts_with("scrape_") || name.starts_with("ALERTS");
}

// As in Prometheus, a label that is in the way becomes exported_NAME.
void claim_label(Labels& labels, const std::string& name, const std::string& value) {
  std::string free = name;
  while (labels.contains(free)) free.insert(0, "exported_");
  if (free != name) labels[free] = labels[name];
  labels[name] = value;
}

Family relabel(Family family, const EngineReading& reading, const Masker& mask) {
  family.help = mask(family.help);
  for (Sample& sample : family.samples) {
    for (auto& [name, value] : sample.labels) {
      if ((name != "le" && name != "quantile") || !to_number(value)) value = mask(value);
    }
    claim_label(sample.labels, "deployment", reading.workload);
    claim_label(sample.labels, "node", reading.node);
  }
  return family;
}

void work_out_rates(const EngineReading& before, EngineReading& reading) {
  const double seconds = (static_cast<double>(reading.agent_ms) - static_cast<double>(before.agent_ms)) / 1000;
  for (const auto& [measure, value] : reading.measures.values) {
    const auto earlier = before.measures.values.find(measure);
    if (seconds > 0 && earlier != before.measures.values.end() && value >= earlier->second)
      reading.per_second[measure] = (value - earlier->second) / seconds;
  }
}

// SGLang and llama.cpp count a reply's tokens only when it ends, which would show as silence and then a spike.
void estimate_live_rate(const EngineReading& before, EngineReading& reading) {
  using enum Measure;
  const auto running = [](const EngineReading& it) {
    return it.measures.values.contains(kRunning) ? it.measures.values.at(kRunning) : 0;
  };
  if (running(before) == 0 && running(reading) == 0) return;
  if (reading.measures.values.contains(kReportedRate)) {
    reading.per_second[kGenerationTokens] = running(reading) > 0 ? reading.measures.values.at(kReportedRate) : 0;
  } else if (reading.per_second.contains(kDecodeSteps)) {
    reading.per_second[kGenerationTokens] =
        reading.per_second.at(kDecodeSteps) * std::max(running(before), running(reading));
  }
}

void add_reading(const EngineReading& reading, v1::Traffic& sum) {
  const auto with = [](const std::map<Measure, double>& values, Measure measure, const auto& use) {
    if (values.contains(measure)) use(values.at(measure));
  };
  with(reading.per_second, Measure::kPromptTokens,
       [&](double it) { sum.set_prompt_tokens_per_second(sum.prompt_tokens_per_second() + it); });
  with(reading.per_second, Measure::kGenerationTokens,
       [&](double it) { sum.set_generation_tokens_per_second(sum.generation_tokens_per_second() + it); });
  const auto& values = reading.measures.values;
  with(values, Measure::kRunning, [&](double it) { sum.set_requests_running(sum.requests_running() + it); });
  with(values, Measure::kWaiting, [&](double it) { sum.set_requests_waiting(sum.requests_waiting() + it); });
  with(values, Measure::kKvUsage,
       [&](double it) { sum.set_kv_cache_usage_ratio(std::max(sum.kv_cache_usage_ratio(), it)); });
  if (!reading.error.empty())
    sum.set_error(fmt::format("no metrics from the engine on {}: {}", reading.node, reading.error));
}

}  // namespace

EngineMetrics::Parsed EngineMetrics::parse(const v1::EngineSample& sample) {
  Parsed parsed{sample.attempt(), sample.monotonic_ms(), sample.error()};
  if (Result<std::vector<Family>> families = parse_exposition(sample.text())) {
    parsed.measures = take_measures(*families, all_rules());
    parsed.families = *std::move(families);
  } else {
    parsed.error = "its reply was refused: " + one_line(families.error());
  }
  return parsed;
}

void EngineMetrics::receive(const Cluster& cluster, const std::string& node_id, Parsed sample, Time now) {
  for (const auto& [name, workload] : cluster.workloads) {
    const v1::Attempt* attempt = running_attempt(workload, node_id, sample.attempt);
    if (attempt == nullptr) continue;
    const Masker mask(attempt->plan());
    EngineReading reading{name, cluster.node(node_id).node.name(), mask(sample.error), sample.measures};
    reading.agent_ms = sample.agent_ms;
    for (Family& family : sample.families) {
      if (!is_reserved(family.name)) reading.families.push_back(relabel(std::move(family), reading, mask));
    }
    Entry& entry = entries_[{node_id, sample.attempt}];
    if (entry.reading) {
      work_out_rates(*entry.reading, reading);
      estimate_live_rate(*entry.reading, reading);
    }
    entry = {now, std::make_shared<const EngineReading>(std::move(reading))};
  }
}

bool EngineMetrics::is_current(const Cluster& cluster, const Key& key, const Entry& entry, Time now) {
  return now - entry.received <= kMaxReadingAge && cluster.node(key.first).online &&
         running_attempt(cluster.workload(entry.reading->workload), key.first, key.second) != nullptr;
}

void EngineMetrics::step(const Cluster& cluster, Time now, int64_t unix_ms) {
  std::erase_if(entries_, [&](const auto& it) { return !is_current(cluster, it.first, it.second, now); });
  std::erase_if(history_, [&](const auto& it) { return !cluster.workloads.contains(it.first); });
  for (auto& [name, sum] : traffic(cluster, now)) {
    std::deque<TrafficPoint>& points = history_[name];
    sum.clear_error();
    points.push_back({unix_ms, sum});
    if (points.size() > kPointsKept) points.pop_front();
  }
}

EngineMetrics::Readings EngineMetrics::readings(const Cluster& cluster, Time now) const {
  Readings readings;
  for (const auto& [key, entry] : entries_) {
    if (is_current(cluster, key, entry, now)) readings.push_back(entry.reading);
  }
  return readings;
}

std::map<std::string, v1::Traffic> EngineMetrics::traffic(const Cluster& cluster, Time now) const {
  std::map<std::string, v1::Traffic> sums;
  for (const auto& reading : readings(cluster, now)) add_reading(*reading, sums[reading->workload]);
  return sums;
}

}  // namespace sparkd::core
