#pragma once

#include <chrono>
#include <deque>
#include <memory>

#include "core/metrics/measures.h"
#include "core/model/cluster.h"

namespace sparkd::core {

// One engine's latest metrics. A reading never changes, so any thread may read it.
struct EngineReading {
  std::string workload;
  std::string node;
  std::string error;  // Says why the metrics could not be read, if so.
  Measures measures;
  std::vector<Family> families;          // The engine's own series, labelled with its deployment and node.
  std::map<Measure, double> per_second;  // Rates since the previous reading.
  int64_t agent_ms = 0;
};

struct TrafficPoint {
  int64_t unix_ms = 0;
  v1::Traffic traffic;
};

// Keeps the latest reading of every engine that runs, and each deployment's recent traffic. Pure; the
// controller's loop owns it.
class EngineMetrics {
 public:
  using Time = std::chrono::milliseconds;  // Times are from any monotonic clock.
  using Readings = std::vector<std::shared_ptr<const EngineReading>>;
  using History = std::map<std::string, std::deque<TrafficPoint>>;

  static constexpr std::chrono::seconds kMaxReadingAge{15};
  static constexpr std::chrono::seconds kStep{2};
  static constexpr size_t kPointsKept = 300;

  struct Parsed {
    std::string attempt;
    int64_t agent_ms = 0;
    std::string error;
    Measures measures;
    std::vector<Family> families;
  };
  // Parsing is the slow part, and any thread may do it.
  static Parsed parse(const v1::EngineSample& sample);
  // A sample is ignored unless the node runs a rank of that attempt.
  void receive(const Cluster& cluster, const std::string& node_id, Parsed sample, Time now);
  // Drops stale readings and adds a point to each history. Call it every kStep.
  void step(const Cluster& cluster, Time now, int64_t unix_ms);

  // Returns the readings, but not those of offline nodes or of attempts that have been told to stop.
  Readings readings(const Cluster& cluster, Time now) const;
  // Returns each deployment's traffic, summed over its nodes.
  std::map<std::string, v1::Traffic> traffic(const Cluster& cluster, Time now) const;
  const History& history() const { return history_; }

 private:
  using Key = std::pair<std::string, std::string>;  // A node's id and an attempt's.
  struct Entry {
    Time received{};
    std::shared_ptr<const EngineReading> reading;
  };

  static bool is_current(const Cluster& cluster, const Key& key, const Entry& entry, Time now);

  std::map<Key, Entry> entries_;
  History history_;
};

}  // namespace sparkd::core
