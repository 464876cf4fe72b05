#pragma once

#include <optional>
#include <string>

#include "agent/host/kernel_log.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Returns the text of a /dev/kmsg record if it reports an uncorrectable PCIe error of the ConnectX.
std::string connectx_error_in(std::string_view record);

// Counts Xids in the kernel's log. NVML has events for them too, but those stop when the driver fails, and GB10 is not
// known to support them. Use it from one thread.
class XidReader {
 public:
  explicit XidReader(const Path& root) : log_(root) {}

  // Returns nothing if the log cannot be read, as by a user other than root.
  std::optional<v1::XidSample> read();

 private:
  void take(std::string_view record);

  KernelLog log_;
  bool caught_up_ = false;
  v1::XidSample sample_;
};

}  // namespace sparkd::agent
