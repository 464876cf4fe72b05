#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <SQLiteCpp/Transaction.h>
#include <sqlite3.h>

#include "daemon/store/store.h"

// What the files of the Store share: statements, transactions and their errors. For the thread that has the Store.
namespace sparkd::daemon {

inline void bind(SQLite::Statement& statement, int index, const std::string& text) {
  statement.bind(index, text);
}
inline void bind(SQLite::Statement& statement, int index, int64_t number) {
  statement.bind(index, number);
}
inline void bind(SQLite::Statement& statement, int index, const google::protobuf::Message& message) {
  const std::string bytes = message.SerializeAsString();
  statement.bind(index, static_cast<const void*>(bytes.data()), static_cast<int>(bytes.size()));
}

// Calls `row` for each row of the result.
template <typename Row, typename... Values>
void query(SQLite::Database& database, const char* sql, Row row, const Values&... values) {
  SQLite::Statement statement(database, sql);
  [[maybe_unused]] int index = 0;
  (daemon::bind(statement, ++index, values), ...);
  while (statement.executeStep()) row(statement);
}

template <typename... Values>
void execute(SQLite::Database& database, const char* sql, const Values&... values) {
  query(database, sql, [](SQLite::Statement&) {}, values...);
}

template <typename Message>
Message message_in(SQLite::Statement& row, const char* column = "message") {
  Message message;
  if (!message.ParseFromString(row.getColumn(column).getString())) {
    throw SQLite::Exception("a row cannot be read", SQLITE_CORRUPT);
  }
  return message;
}

template <typename Message>
std::vector<Message> messages_in(SQLite::Database& database, const char* sql) {
  std::vector<Message> messages;
  query(database, sql, [&](SQLite::Statement& row) { messages.push_back(message_in<Message>(row)); });
  return messages;
}

inline Failure failure_of(const SQLite::Exception& error, const Path& file) {
  if (error.getErrorCode() == SQLITE_FULL)
    return fail("the head's disk is full, so the database cannot be written", "free some space on that disk", file);
  const bool damaged = error.getErrorCode() == SQLITE_CORRUPT || error.getErrorCode() == SQLITE_NOTADB;
  return fail(fmt::format("the database {}: {}", damaged ? "is damaged" : "cannot be used", error.what()),
              damaged ? "run `sparkd restore BACKUP`; engines that are running stay up"
                      : "check that the disk has room and that the folder is writable",
              file);
}

// The ballast is a file that reserves disk space, and is deleted when a write finds the disk full.
inline Path ballast_of(const Path& file) {
  return file.parent_path() / "ballast";
}

// Returns true if the ballast was deleted, so that the failed write is worth another try.
inline bool drop_ballast(const SQLite::Exception& error, const Path& file) {
  const bool full = error.getErrorCode() == SQLITE_FULL || error.getErrorCode() == SQLITE_IOERR;
  return full && platform::exists(ballast_of(file)) && platform::remove_tree(ballast_of(file));
}

// Returns whether the ballast is there.
inline bool create_ballast(const Path& file) {
  constexpr size_t kBallastBytes = platform::kMiB;
  if (platform::exists(ballast_of(file)) || platform::write_file(ballast_of(file), std::string(kBallastBytes, '#')))
    return true;
  (void)platform::remove_tree(ballast_of(file));
  return false;
}

template <typename Work>
auto Store::read(Work work) const -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const SQLite::Exception& error) {
    return failure_of(error, file_);
  }
}

template <typename Work>
Result<> Store::write(Work work) {
  while (true) {
    try {
      SQLite::Transaction transaction(*database_);
      work();
      transaction.commit();
      return {};
    } catch (const SQLite::Exception& error) {
      if (!drop_ballast(error, file_)) return failure_of(error, file_);
    }
  }
}

}  // namespace sparkd::daemon
