#include "agent/host/clock_cap.h"

#include "core/text/text.h"
#include "platform/log.h"

namespace sparkd::agent {

// The file holds its format and the megahertz.
Result<std::optional<uint32_t>> ClockCap::load(const Path& file) {
  const core::Strings words = core::words_of(platform::read_attribute(file));
  if (!words.empty()) TRY(platform::check_format(core::to_integer(words[0]).value_or(0), 1, file));
  const std::optional<int64_t> mhz = words.size() == 2 ? core::to_integer(words[1]) : std::nullopt;
  return mhz >= 0 ? std::optional(static_cast<uint32_t>(*mhz)) : std::nullopt;
}

void ClockCap::want(uint32_t mhz) {
  const std::scoped_lock lock(mutex_);
  if (mhz == mhz_.value_or(0)) return;
  mhz_ = mhz;
  if (const Result<> kept = platform::write_file_durably(file_, fmt::format("1 {}\n", mhz)); !kept)
    platform::log_warning("after a reboot, the clock cap waits for the controller: {}", one_line(kept.error()));
}

std::optional<uint32_t> ClockCap::wanted() const {
  const std::scoped_lock lock(mutex_);
  return mhz_;
}

void ClockCap::note_lifted() {
  const std::scoped_lock lock(mutex_);
  if (mhz_ != 0U) return;
  mhz_.reset();
  (void)platform::remove_tree(file_);
}

}  // namespace sparkd::agent
