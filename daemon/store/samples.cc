// The table of the figures that the console plots.
#include "daemon/store/sql.h"

namespace sparkd::daemon {

// These writes never take the room that is reserved for the owner's commands.
Result<> Store::set_samples(std::span<const core::HistorySample> samples) {
  if (samples.empty()) return {};
  if (!create_ballast(file_)) return failure_of({"", SQLITE_FULL}, file_);
  // A power cut may cost the last samples. Waiting for a busy disk would hold up the loop.
  TRY(read([&] { database_->exec("PRAGMA synchronous = NORMAL"); }));
  Result<> written = read([&] {
    SQLite::Transaction transaction(*database_);
    SQLite::Statement insert(*database_, "INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    for (const core::HistorySample& sample : samples) {
      int index = 0;
      insert.bind(++index, sample.unix_ms);
      insert.bind(++index, sample.subject);
      for (const std::optional<double>& figure : sample.figures)
        figure ? insert.bind(++index, *figure) : insert.bind(++index);
      insert.exec();
      insert.reset();
    }
    // Only the oldest minutes go at a time, so a clock that is briefly far ahead does not wipe the history.
    execute(*database_, "DELETE FROM samples WHERE unix_ms < min(?, (SELECT min(unix_ms) FROM samples) + ?)",
            samples.front().unix_ms - std::chrono::milliseconds(core::kHistoryKept).count(), core::kSampleStepMs);
    transaction.commit();
  });
  TRY(read([&] { database_->exec("PRAGMA synchronous = FULL"); }));
  return written;
}

Result<std::vector<core::HistorySample>> Store::samples(const std::string& subject, int64_t since_unix_ms,
                                                        int64_t step_ms) const {
  const std::string sql = fmt::format(
      "SELECT unix_ms / ?3 * ?3, avg({}) FROM samples WHERE subject = ?1 AND unix_ms >= ?2 GROUP BY 1 ORDER BY 1",
      fmt::join(core::kFigureNames, "), avg("));
  return read([&] {
    std::vector<core::HistorySample> found;
    const auto take = [&](SQLite::Statement& row) {
      core::HistorySample& sample = found.emplace_back(core::HistorySample{row.getColumn(0).getInt64(), subject});
      int index = 0;
      for (std::optional<double>& figure : sample.figures) {
        if (!row.isColumnNull(++index)) figure = row.getColumn(index).getDouble();
      }
    };
    query(*database_, sql.c_str(), take, subject, since_unix_ms, step_ms);
    return found;
  });
}

}  // namespace sparkd::daemon
