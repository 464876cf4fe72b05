#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// The books of a tuning: what has been timed, what a node is to time next, and what has won.
//
// Nodes share the work by config, so that each kernel is compiled once. Nodes differ in speed, and the least of
// thousands of timings is partly luck. So one node then times the best of each again, for longer, and that decides.
namespace sparkd::core {

inline constexpr size_t kMaxShardSize = 32;
inline constexpr size_t kFinalistsOfEachNode = 3;
inline constexpr uint32_t kMaxEmptyShards = 3;

// From the plan.json of the job that has asked the tuner.
Result<> read_tuning_plan(std::string_view json, v1::Tuning& tuning);

// Whether a node may be given a shard: it has none, and has not failed to get anywhere with its last few.
bool takes_shard(const v1::Tuning& tuning, const std::string& node);
// With no job's name yet. None while there is nothing to hand out. `nodes` is how many share the work.
std::optional<v1::Tuning::Shard> next_shard(const v1::Tuning& tuning, const std::string& node, size_t nodes);
// Notes that it is under way, and returns its part of the job's request, as JSON.
std::string begin_shard(v1::Tuning& tuning, const v1::Tuning::Shard& shard, const std::string& node_name);
// Takes down its journal, which may be empty or cut short. What that lacks is handed out again.
void end_shard(v1::Tuning& tuning, const std::string& job, std::string_view journal, const v1::Fault& fault);

bool is_timed(const v1::Tuning& tuning);
// The file for vLLM. It has every batch size, or else is an error.
Result<std::string> tuned_content(const v1::Tuning& tuning);
// Sums up the configs, and drops them.
void finish_tuning(v1::Tuning& tuning, const std::string& digest);

void add_progress(const v1::Tuning& tuning, v1::ExperimentStatus& status);

}  // namespace sparkd::core
