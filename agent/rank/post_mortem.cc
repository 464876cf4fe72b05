#include "agent/rank/post_mortem.h"

#include "agent/rank/logs.h"
#include "agent/telemetry/work.h"
#include "core/diagnosis/clues.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "platform/log.h"

namespace sparkd::agent {

v1::RankReport post_mortem(const TaskContext& context) {
  const Site& site = context.site;
  v1::RankReport found;
  if (const std::optional<Error> verdict = context.node.warden.verdict(site.attempt)) {
    *found.mutable_fault() = core::to_fault(*verdict);
    found.set_ending(v1::GUARD);
  }
  if (site.box().attempt() != site.attempt) return found;
  LogLines log = read_log_end(context.executor, site, context.stop);
  const core::Masker mask(context.release.command(), context.release.env());
  for (v1::LogLine& line : log) line.set_text(mask.line(line.text()));
  if (const Result<> kept = context.node.kept_logs.keep(site.attempt, log); !kept)
    platform::log_warning("the failure's log is not kept: {}", one_line(kept.error()));
  if (!site.box().progress().released) return found;
  for (v1::Clue& clue : core::find_clues(log)) *found.add_clues() = std::move(clue);
  if (context.served || site.spec.caches().empty()) return found;
  const CacheState caches = read_caches(context.executor.cache_folders(site));
  found.set_cold_caches(caches.files == 0 || caches.newest_unix_ns > site.box().packed_unix_ns());
  return found;
}

}  // namespace sparkd::agent
