#pragma once

#include <optional>

#include "core/fabric/network.h"

// Builds the command of the NCCL probe, and interprets its result. Pure; any thread.
namespace sparkd::core {

// The NCCL settings that a launch makes itself, in its variables or its command.
struct NcclSettings {
  Environment all;
  Environment in_command;
  bool computed = false;  // The command has a setting whose value is known only when it runs.

  explicit NcclSettings(const v1::Launch& launch);
  bool wants_sockets() const;
};

struct NcclProbeArgs {
  uint32_t rank = 0;
  uint32_t ranks = 0;
  std::string address;  // The address of rank 0.
  uint32_t port = 0;
  std::string tag;
};
// Returns shell text that runs a short NCCL probe before the engine, and fails only if the fabric has failed.
std::string nccl_probe_prelude(const NcclProbeArgs& args, const NcclSettings& settings);
// Returns the command of a job that runs the full NCCL probe.
std::string nccl_probe_job_command(const NcclProbeArgs& args, const NcclSettings& settings);

// Parses the NCCL probe's result, if this line of a rank's log holds it.
std::optional<v1::NcclResult> parse_nccl_probe_line(std::string_view line);
// Returns whether NCCL used sockets where RDMA was planned, or was slower than the links should be.
bool is_slow(const v1::NcclResult& result, const v1::FabricUse& use);
// Returns the words that follow "the NCCL probe" in a sentence.
std::string describe(const v1::ProbeRecord& record);
std::string remedy_for(const v1::ProbeRecord& record, const std::string& shape = "");

}  // namespace sparkd::core
