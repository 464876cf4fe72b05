#include "agent/rank/boot_tracker.h"

#include "core/lifecycle/rank_lifecycle.h"
#include "core/text/text.h"
#include "platform/log.h"

namespace sparkd::agent {

BootTracker::BootTracker(const Path& state_folder, const Path& sysroot)
    : file_(state_folder / "boot"), boot_(platform::read_attribute(sysroot / "proc/sys/kernel/random/boot_id")) {}

// The file holds its format, the boot's id, and `running` or `stopped`.
Result<> BootTracker::begin(const RecordStore& records, std::vector<v1::RankRecord>& stored) const {
  const core::Strings words = core::words_of(platform::read_attribute(file_));
  if (!words.empty()) TRY(platform::check_format(core::to_integer(words[0]).value_or(0), 1, file_));
  if (boot_.empty()) return {};
  for (v1::RankRecord& record : stored) {
    if (words.size() != 3 || words[1] == boot_ || !core::note_reboot(record, words[2] == "stopped")) continue;
    if (const Result<> saved = records.save(record); !saved) platform::log_warning("{}", one_line(saved.error()));
  }
  write_state("running");
  return {};
}

void BootTracker::end() const {
  if (!boot_.empty()) write_state("stopped");
}

// With a full disk, an old id must not stay: the next agent would stop ranks of this boot.
void BootTracker::write_state(const char* state) const {
  if (!platform::write_file_durably(file_, fmt::format("1 {} {}\n", boot_, state))) (void)platform::remove_tree(file_);
}

}  // namespace sparkd::agent
