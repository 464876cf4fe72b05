// The tables of the gateway's latest requests, and of its usage by day.
#include "daemon/store/sql.h"

namespace sparkd::daemon {

// These writes never take the room that is reserved for the owner's commands.
Result<> Store::add_requests(std::span<const v1::RequestEntry> requests, std::span<const v1::UsageRow> usage) {
  if (!create_ballast(file_)) return failure_of({"", SQLITE_FULL}, file_);
  return read([&] {
    SQLite::Transaction transaction(*database_);
    SQLite::Statement insert(*database_, "INSERT INTO requests (key, model, message) VALUES (?, ?, ?)");
    for (const v1::RequestEntry& request : requests) {
      daemon::bind(insert, 1, request.key());
      daemon::bind(insert, 2, request.model());
      daemon::bind(insert, 3, request);
      insert.exec();
      insert.reset();
    }
    execute(*database_, "DELETE FROM requests WHERE id <= (SELECT max(id) FROM requests) - ?",
            static_cast<int64_t>(core::kRequestsKept));
    for (const v1::UsageRow& row : usage) {
      const auto count = [](uint64_t it) { return static_cast<int64_t>(it); };
      execute(*database_,
              "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
              "requests = requests + ?4, failed = failed + ?5, prompt = prompt + ?6, cached = cached + ?7, "
              "completion = completion + ?8",
              row.day(), row.key(), row.model(), count(row.requests()), count(row.failed()),
              count(row.tokens().prompt()), count(row.tokens().cached()), count(row.tokens().completion()));
    }
    execute(*database_, "DELETE FROM usage WHERE rowid <= (SELECT max(rowid) FROM usage) - ?", kUsageRowsKept);
    transaction.commit();
  });
}

Result<v1::RequestEntries> Store::requests(const v1::RequestsQuery& wanted, uint64_t after) const {
  return read([&] {
    v1::RequestEntries found;
    query(
        *database_,
        "SELECT * FROM (SELECT id, message FROM requests WHERE id > ?1 AND ?2 IN ('', key) AND ?3 IN ('', model) "
        "ORDER BY id DESC LIMIT ?4) ORDER BY id",
        [&](SQLite::Statement& row) {
          (*found.add_requests() = message_in<v1::RequestEntry>(row)).set_id(row.getColumn(0).getInt64());
        },
        static_cast<int64_t>(after), wanted.key(), wanted.model(), wanted.limit());
    return found;
  });
}

Result<v1::UsageRows> Store::usage(const v1::UsageQuery& wanted) const {
  return read([&] {
    v1::UsageRows found;
    query(
        *database_,
        "SELECT iif(?1, day, '') AS period, key, model, sum(requests), sum(failed), sum(prompt), sum(cached), "
        "sum(completion) FROM usage WHERE ?2 IN ('', key) AND ?3 IN ('', model) "
        "AND (?4 = 0 OR day > date('now', 'localtime', -?4 || ' days')) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3",
        [&](SQLite::Statement& row) {
          v1::UsageRow& sum = *found.add_rows();
          sum.set_day(row.getColumn(0).getString());
          sum.set_key(row.getColumn(1).getString());
          sum.set_model(row.getColumn(2).getString());
          sum.set_requests(row.getColumn(3).getInt64());
          sum.set_failed(row.getColumn(4).getInt64());
          sum.mutable_tokens()->set_prompt(row.getColumn(5).getInt64());
          sum.mutable_tokens()->set_cached(row.getColumn(6).getInt64());
          sum.mutable_tokens()->set_completion(row.getColumn(7).getInt64());
        },
        wanted.daily() ? 1 : 0, wanted.key(), wanted.model(), wanted.days());
    return found;
  });
}

}  // namespace sparkd::daemon
