#pragma once

#include <optional>

#include "core/fabric/network.h"

// Running the NCCL probe, and making sense of what it says.
namespace sparkd::core {

// What a launch itself tells NCCL, in its variables or its command.
struct NcclSettings {
  Environment all;
  Environment in_command;
  bool computed = false;  // One in the command is known only once that runs.

  explicit NcclSettings(const v1::Launch& launch);
  bool wants_sockets() const;
};

struct NcclProbeArgs {
  uint32_t rank = 0;
  uint32_t ranks = 0;
  std::string address;  // Of rank 0.
  uint32_t port = 0;
  std::string tag;
};
// For a prelude: shell text that fails only if the fabric has.
std::string nccl_probe_prelude(const NcclProbeArgs& args, const NcclSettings& settings);
// For a job.
std::string nccl_probe_job_command(const NcclProbeArgs& args, const NcclSettings& settings);

// From a line of a rank's log.
std::optional<v1::NcclResult> parse_nccl_probe_line(std::string_view line);
// Over sockets where RDMA was planned, or below what the links should give.
bool is_slow(const v1::NcclResult& result, const v1::FabricUse& use);
// What follows "the NCCL probe" in a sentence.
std::string describe(const v1::ProbeRecord& record);
std::string remedy_for(const v1::ProbeRecord& record, const std::string& shape = "");

}  // namespace sparkd::core
