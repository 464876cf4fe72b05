#pragma once

#include <cstdint>

// Classifies Xids, the error codes of NVIDIA's driver. Pure; any thread.
namespace sparkd::core {

// Returns whether only a reboot brings the GPU back from this Xid.
inline bool is_fatal_xid(uint32_t code) {
  return code == 79 || code == 119 || code == 120 || code == 154;
}

}  // namespace sparkd::core
