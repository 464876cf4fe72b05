#pragma once

#include <chrono>
#include <deque>
#include <memory>

#include "core/metrics/measures.h"
#include "core/model/cluster.h"

namespace sparkd::core {

// An engine's own series, labelled with its deployment and node.
struct RelayedFamily {
  std::string name;
  std::string heading;
  std::string lines;
};

// What one engine said last. It never changes, so any thread may read it.
struct EngineReading {
  std::string workload;
  std::string node;
  std::string trouble;  // Why there is nothing else.
  Measures measures;
  std::vector<RelayedFamily> families;
  std::map<Measure, double> per_second;  // Since the reading before.
  int64_t agent_ms = 0;
};

struct TrafficPoint {
  int64_t unix_ms = 0;
  v1::Traffic traffic;
};

// The latest reading of every engine that runs, and each deployment's recent traffic.
class EngineBoard {
 public:
  using Time = std::chrono::milliseconds;  // On any monotonic clock.
  using Readings = std::vector<std::shared_ptr<const EngineReading>>;
  using History = std::map<std::string, std::deque<TrafficPoint>>;

  static constexpr std::chrono::seconds kOldestReading{15};
  static constexpr std::chrono::seconds kStep{2};
  static constexpr size_t kPointsKept = 300;

  struct Parsed {
    std::string attempt;
    int64_t agent_ms = 0;
    std::string trouble;
    Measures measures;
    std::vector<Family> families;
  };
  // The slow part, which needs no board.
  static Parsed parse(const v1::EngineSample& sample);
  // Ignored unless the node runs a rank of that attempt.
  void receive(const Cluster& cluster, const std::string& node_id, Parsed sample, Time now);
  // Call it every kStep.
  void step(const Cluster& cluster, Time now, int64_t unix_ms);

  // Without those of offline nodes and of attempts that have been told to stop.
  Readings readings(const Cluster& cluster, Time now) const;
  // By deployment.
  std::map<std::string, v1::Traffic> traffic(const Cluster& cluster, Time now) const;
  const History& history() const { return history_; }

 private:
  using Key = std::pair<std::string, std::string>;  // Node id and attempt.
  struct Entry {
    Time received{};
    std::shared_ptr<const EngineReading> reading;
  };

  static bool is_current(const Cluster& cluster, const Key& key, const Entry& entry, Time now);

  std::map<Key, Entry> entries_;
  History history_;
};

}  // namespace sparkd::core
