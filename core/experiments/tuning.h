#pragma once

#include <optional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// The progress of a MoE tuning: what has been timed, what each node times next, and which configs have won. Pure; any
// thread.
//
// Nodes share the work by config, so that each kernel is compiled once. Nodes differ in speed, and the best of
// thousands of timings is partly luck. So one node times each node's best configs again, for longer, and that final
// round decides.
namespace sparkd::core {

inline constexpr size_t kMaxShardSize = 32;
inline constexpr size_t kFinalistsOfEachNode = 3;
inline constexpr uint32_t kMaxEmptyShards = 3;

// Reads the plan.json in which the first job lists the tuner's configs.
Result<> read_tuning_plan(std::string_view json, v1::Tuning& tuning);

// Returns whether a node may get a shard: it has none now, and its last few were not all without result.
bool takes_shard(const v1::Tuning& tuning, const std::string& node);
// Returns the node's next shard, still without a job's name, or nothing if there is no work. `nodes` share the work.
std::optional<v1::Tuning::Shard> next_shard(const v1::Tuning& tuning, const std::string& node, size_t nodes);
// Records the shard as running, and returns its part of the job's request as JSON.
std::string begin_shard(v1::Tuning& tuning, const v1::Tuning::Shard& shard, const std::string& node_name);
// Records the timings in a shard's journal, which may be empty or cut short. Missing timings are handed out again.
void end_shard(v1::Tuning& tuning, const std::string& job, std::string_view journal, const v1::Fault& fault);

bool is_timed(const v1::Tuning& tuning);
// Returns the tuned file for vLLM, or an error unless every batch size has a config.
Result<std::string> tuned_content(const v1::Tuning& tuning);
// Records the file's digest and why configs were skipped, and drops the configs.
void finish_tuning(v1::Tuning& tuning, const std::string& digest);

void add_progress(const v1::Tuning& tuning, v1::ExperimentStatus& status);

}  // namespace sparkd::core
