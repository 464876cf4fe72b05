#pragma once

#include <array>
#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

// The figures that the controller keeps for the console's plots, as a mean for each minute. Pure; one thread at a time.
namespace sparkd::core {

inline constexpr std::chrono::hours kHistoryKept{24 * 7};
inline constexpr int64_t kSampleStepMs = 60'000;
// These are the names in JSON, and those of the database's columns in their order.
inline constexpr std::array kFigureNames{"generation_tokens_per_second",
                                         "prompt_tokens_per_second",
                                         "requests_running",
                                         "memory_used_bytes",
                                         "cpu_busy_ratio",
                                         "gpu_utilization_ratio",
                                         "power_watts",
                                         "temperature_celsius",
                                         "sent_bytes_per_second"};

inline constexpr const char* kClusterSubject = "cluster";
// `kind` is "node" or "deployment".
inline std::string subject_of(const std::string& kind, const std::string& name) {
  return kind + "/" + name;
}

struct HistorySample {
  int64_t unix_ms = 0;  // When its period begins.
  std::string subject;
  std::array<std::optional<double>, kFigureNames.size()> figures;
};

// Averages the statuses of the present minute. The cluster's figures are the sums of the deployments' traffic, and of
// the nodes' memory and power.
class MinuteMeans {
 public:
  // Returns the finished samples of the minute before, if this status begins a new one.
  std::vector<HistorySample> add(const v1::ClusterStatus& status);
  std::vector<HistorySample> so_far() const;

 private:
  struct Sum {
    double total = 0;
    int count = 0;
  };

  int64_t minute_ms_ = 0;
  std::map<std::string, std::array<Sum, kFigureNames.size()>> sums_;
};

}  // namespace sparkd::core
