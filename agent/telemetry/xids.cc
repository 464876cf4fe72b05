#include "agent/telemetry/xids.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include <re2/re2.h>

#include "core/text.h"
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
  if (!log_) log_ = platform::Fd(::open(file_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!log_) return std::nullopt;
  constexpr int kMostReads = 100'000;  // A driver that floods the log must not hold us.
  std::array<char, 8192> buffer{};     // The kernel gives whole records only.
  for (int reads = 0; reads < kMostReads; ++reads) {
    const ssize_t count = ::read(log_.get(), buffer.data(), buffer.size());
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;  // EPIPE: unread lines were overwritten.
    if (count <= 0) break;
    core::Strings lines = core::split(unfinished_ + std::string(buffer.data(), count), '\n');
    unfinished_ = lines.back().substr(0, buffer.size());
    lines.pop_back();
    for (const std::string& line : lines) take(line);
  }
  caught_up_ = true;
  return sample_;
}

void XidReader::take(std::string_view record) {
  // Only the kernel itself can write a priority below 8.
  static const RE2 xid(R"(^[0-7],(\d{1,18}),(\d{1,18}),[^;]*;(NVRM: Xid \([^)]*\): (\d{1,9})\b.*))");
  constexpr size_t kLongestLine = 300;
  std::string line;
  uint64_t sequence = 0;
  int64_t microseconds = 0;
  uint32_t code = 0;
  if (const std::string error = connectx_error_in(record); !error.empty())
    sample_.set_pcie_error(core::printable(error.substr(0, kLongestLine)));
  if (!core::contains(record, "NVRM: Xid") ||
      !RE2::PartialMatch(core::printable(record), xid, &sequence, &microseconds, &line, &code))
    return;
  sample_.set_count(sample_.count() + 1);
  sample_.set_last_code(code);
  sample_.set_last_sequence(sequence);
  // The log's clock drifts, so it dates only the lines from before we were reading.
  const int64_t age_ms = caught_up_ ? 0 : platform::monotonic_time().count() - (microseconds / 1000);
  sample_.set_last_unix_seconds(static_cast<double>(platform::unix_ms() - age_ms) / 1000);
  sample_.set_last_line(core::printable(line.substr(0, kLongestLine)));
}

}  // namespace sparkd::agent
