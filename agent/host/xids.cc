#include "agent/host/xids.h"

#include <re2/re2.h>

#include "core/text/text.h"
#include "platform/clock.h"

namespace sparkd::agent {

std::string connectx_error_in(std::string_view record) {
  static const RE2 error(R"(^[0-7],[^;]*;(.*(?:mlx5_pci_slot_reset|mlx5.*(?:AER|PCIe Bus Error).*Uncorrect).*))",
                         RE2::Latin1);
  std::string text;
  if (core::contains(record, "mlx5")) RE2::PartialMatch(std::string(record), error, &text);
  return text;
}

std::optional<v1::XidSample> XidReader::read() {
  if (!log_.drain([this](const std::string& record) { take(record); })) return std::nullopt;
  caught_up_ = true;
  return sample_;
}

void XidReader::take(std::string_view record) {
  // Only the kernel itself can write a priority below 8.
  static const RE2 xid(R"(^[0-7],(\d{1,18}),(\d{1,18}),[^;]*;(NVRM: Xid \([^)]*\): (\d{1,9})\b.*))");
  constexpr size_t kMaxLineBytes = 300;
  std::string line;
  uint64_t sequence = 0;
  int64_t microseconds = 0;
  uint32_t code = 0;
  if (const std::string error = connectx_error_in(record); !error.empty())
    sample_.set_pcie_error(core::printable(error.substr(0, kMaxLineBytes)));
  if (!core::contains(record, "NVRM: Xid") ||
      !RE2::PartialMatch(core::printable(record), xid, &sequence, &microseconds, &line, &code))
    return;
  sample_.set_count(sample_.count() + 1);
  sample_.set_last_code(code);
  sample_.set_last_sequence(sequence);
  // The log's clock drifts, so it dates only the lines from before we were reading.
  const int64_t age_ms = caught_up_ ? 0 : platform::monotonic_time().count() - (microseconds / 1000);
  sample_.set_last_unix_seconds(static_cast<double>(platform::unix_ms() - age_ms) / 1000);
  sample_.set_last_line(core::printable(line.substr(0, kMaxLineBytes)));
  // Only a reboot brings the GPU back from these Xids.
  if (code == 79 || code == 119 || code == 120 || code == 154) sample_.set_fatal_line(sample_.last_line());
}

}  // namespace sparkd::agent
