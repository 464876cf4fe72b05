#pragma once

#include <cstdint>

namespace sparkd::core {

// Only a reboot brings the GPU back.
inline bool is_fatal_xid(uint32_t code) {
  return code == 79 || code == 119 || code == 120 || code == 154;
}

}  // namespace sparkd::core
