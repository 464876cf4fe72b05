#pragma once

#include <optional>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

// Reads a node's memory, processors, disks and sensors from the /proc and /sys under `root`. Any thread may call these.
namespace sparkd::agent {

// Fills only the figures of memory and swap.
v1::Health read_memory(const Path& root);

// Reads all but the temperatures, which are read apart because a driver may block.
v1::HostSample read_host(const Path& root, const v1::HostSample& before);
v1::HostSample read_temperatures(const Path& root);

// Describes the filesystem that holds `folder`, or would hold it.
std::optional<v1::FilesystemSample> read_filesystem(const Path& folder);

}  // namespace sparkd::agent
