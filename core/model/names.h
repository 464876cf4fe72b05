#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

// Rules for the names of deployments and nodes, which end up in container names, file names and metric labels. Pure;
// any thread.
namespace sparkd::core {

inline constexpr size_t kMaxNameLength = 128;
inline constexpr size_t kMaxModelNameLength = 256;

// `what` is "deployment" or "node".
Result<> check_name(std::string_view name, std::string_view what);
std::string container_name(const std::string& workload, uint32_t rank, const std::string& group);

// Returns the valid name that is closest to a file's stem or a host name.
std::string name_from(std::string_view text);

}  // namespace sparkd::core
