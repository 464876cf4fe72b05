#include "agent/telemetry/xids.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include <re2/re2.h>

#include "core/text.h"

namespace sparkd::agent {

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
  return sample_;
}

void XidReader::take(std::string_view record) {
  // Only the kernel itself can write a priority below 8.
  static const RE2 xid(R"(^[0-7],[^;]*;(NVRM: Xid \([^)]*\): (\d{1,9})\b.*))");
  constexpr size_t kLongestLine = 300;
  std::string line;
  uint32_t code = 0;
  if (!core::contains(record, "NVRM: Xid") || !RE2::PartialMatch(core::printable(record), xid, &line, &code)) return;
  sample_.set_count(sample_.count() + 1);
  sample_.set_last_code(code);
  sample_.set_last_line(core::printable(line.substr(0, kLongestLine)));
}

}  // namespace sparkd::agent
