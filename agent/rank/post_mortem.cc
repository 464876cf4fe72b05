#include "agent/rank/post_mortem.h"

#include "agent/rank/activity.h"
#include "agent/rank/logs.h"
#include "core/diagnosis/clues.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "platform/log.h"

namespace sparkd::agent {

v1::RankReport post_mortem(const TaskContext& context) {
  const RankInstance& instance = context.instance;
  v1::RankReport found;
  if (const std::optional<Error> killed = context.node.guard.kill_reason(instance.attempt)) {
    *found.mutable_fault() = core::to_fault(*killed);
    found.set_ending(v1::GUARD);
  }
  if (instance.control_dir().attempt() != instance.attempt) return found;
  LogLines log = read_log_end(context.executor, instance, context.stop);
  const core::Masker mask(context.release.command(), context.release.env());
  for (v1::LogLine& line : log) line.set_text(mask.line(line.text()));
  if (const Result<> kept = context.node.failure_logs.keep(instance.attempt, log); !kept)
    platform::log_warning("the failure's log is not kept: {}", one_line(kept.error()));
  if (!instance.control_dir().progress().released) return found;
  for (v1::Clue& clue : core::find_clues(log)) *found.add_clues() = std::move(clue);
  if (context.served || instance.spec.caches().empty()) return found;
  const CacheState caches = read_caches(context.executor.cache_folders(instance));
  found.set_cold_caches(caches.files == 0 || caches.newest_unix_ns > instance.control_dir().packed_unix_ns());
  return found;
}

}  // namespace sparkd::agent
