#include "daemon/store/store.h"

#include <algorithm>
#include <array>

#include "core/experiments/experiment.h"
#include "daemon/store/sql.h"
#include "platform/clock.h"
#include "platform/state_folders.h"

namespace sparkd::daemon {
namespace {

// The tables of a new database. Each BLOB column holds a serialised message of sparkd.v1.
constexpr const char* kSchema = R"(
  CREATE TABLE nodes (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, message BLOB NOT NULL);
  CREATE TABLE tokens (hash TEXT PRIMARY KEY, expires_unix_ms INTEGER NOT NULL, uses_left INTEGER NOT NULL);
  CREATE TABLE workloads (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE revisions (workload TEXT NOT NULL, number INTEGER NOT NULL, message BLOB NOT NULL,
                          outcome BLOB NOT NULL DEFAULT x'', PRIMARY KEY (workload, number));
  CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, workload TEXT NOT NULL, message BLOB NOT NULL);
  CREATE TABLE tuned (name TEXT PRIMARY KEY, digest TEXT NOT NULL);
  CREATE TABLE secrets (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE webhooks (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE removed_nodes (id TEXT PRIMARY KEY);
  CREATE TABLE flags (name TEXT PRIMARY KEY);
  CREATE TABLE aliases (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE api_keys (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE experiments (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), message BLOB NOT NULL);
  CREATE TABLE profiles (name TEXT PRIMARY KEY, message BLOB NOT NULL);
  CREATE TABLE requests (id INTEGER PRIMARY KEY, key TEXT NOT NULL, model TEXT NOT NULL, message BLOB NOT NULL);
  CREATE TABLE usage (day TEXT NOT NULL, key TEXT NOT NULL, model TEXT NOT NULL, requests INTEGER NOT NULL,
                      failed INTEGER NOT NULL, prompt INTEGER NOT NULL, cached INTEGER NOT NULL,
                      completion INTEGER NOT NULL, UNIQUE (day, key, model));
  CREATE TABLE samples (unix_ms INTEGER NOT NULL, subject TEXT NOT NULL, generation_tokens_per_second REAL,
                        prompt_tokens_per_second REAL, requests_running REAL, memory_used_bytes REAL,
                        cpu_busy_ratio REAL, gpu_utilization_ratio REAL, power_watts REAL, temperature_celsius REAL,
                        sent_bytes_per_second REAL, PRIMARY KEY (unix_ms, subject)) WITHOUT ROWID;
)";

constexpr int kOldestFormat = 3;  // The format of sparkd 0.1.0.
// Each migration leads from one format to the next, and never changes once it is released.
constexpr std::array<const char*, Store::kFormat - kOldestFormat> kMigrations{
    "CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), message BLOB NOT NULL)",
    "CREATE TABLE profiles (name TEXT PRIMARY KEY, message BLOB NOT NULL)",
    R"(
  CREATE TABLE requests (id INTEGER PRIMARY KEY, key TEXT NOT NULL, model TEXT NOT NULL, message BLOB NOT NULL);
  CREATE TABLE usage (day TEXT NOT NULL, key TEXT NOT NULL, model TEXT NOT NULL, requests INTEGER NOT NULL,
                      failed INTEGER NOT NULL, prompt INTEGER NOT NULL, cached INTEGER NOT NULL,
                      completion INTEGER NOT NULL, UNIQUE (day, key, model));
)",
    R"(
  CREATE TABLE samples (unix_ms INTEGER NOT NULL, subject TEXT NOT NULL, generation_tokens_per_second REAL,
                        prompt_tokens_per_second REAL, requests_running REAL, memory_used_bytes REAL,
                        cpu_busy_ratio REAL, gpu_utilization_ratio REAL, power_watts REAL, temperature_celsius REAL,
                        sent_bytes_per_second REAL, PRIMARY KEY (unix_ms, subject)) WITHOUT ROWID;
)",
};

constexpr int kBusyTimeoutMs = 2000;

// An expired token is remembered this long, so that its holder is told the true reason.
constexpr int64_t kExpiredTokensKeptMs = int64_t{30} * 24 * 3600 * 1000;

void insert_event(SQLite::Database& database, v1::Event event) {
  event.set_unix_ms(platform::unix_ms());
  execute(database, "INSERT INTO events (workload, message) VALUES (?, ?)", event.workload(), event);
  execute(database, "DELETE FROM events WHERE id <= last_insert_rowid() - ?", Store::kEventsKept);
}

void add_revision(SQLite::Database& database, const v1::Workload& workload, const v1::Revision& revision) {
  execute(database, "INSERT OR REPLACE INTO revisions (workload, number, message) VALUES (?, ?, ?)", workload.name(),
          revision.number(), revision);
  std::vector<int64_t> old;
  query(
      database, "SELECT number FROM revisions WHERE workload = ? AND number <= ? - ?",
      [&](SQLite::Statement& row) { old.push_back(row.getColumn(0).getInt64()); }, workload.name(), revision.number(),
      Store::kRevisionsKept);
  for (const int64_t number : old) {
    if (number == workload.last_good_revision() ||
        std::ranges::count(workload.groups(), number, &v1::Group::revision) > 0)
      continue;
    execute(database, "DELETE FROM revisions WHERE workload = ? AND number = ?", workload.name(), number);
  }
}

void save_change(SQLite::Database& database, const core::Change& change) {
  const v1::Workload& workload = change.workload;
  if (workload.groups().empty()) {
    execute(database, "DELETE FROM workloads WHERE name = ?", workload.name());
    execute(database, "DELETE FROM revisions WHERE workload = ?", workload.name());
  } else {
    execute(database, "INSERT OR REPLACE INTO workloads VALUES (?, ?)", workload.name(), workload);
  }
  if (change.revision) add_revision(database, workload, *change.revision);
  for (const v1::Group& group : workload.groups()) {
    // A group that is on its way out may know less than a later one of its revision.
    if (group.role() == v1::Group::RETIRED || group.outcome().ByteSizeLong() == 0) continue;
    execute(database, "UPDATE revisions SET outcome = ? WHERE workload = ? AND number = ?", group.outcome(),
            workload.name(), group.revision());
  }
  for (const v1::Event& event : change.events) insert_event(database, event);
}

}  // namespace

Store::Store(Path file, std::unique_ptr<SQLite::Database> database)
    : file_(std::move(file)), database_(std::move(database)) {}
Store::Store(Store&&) noexcept = default;
Store::~Store() = default;

Result<Store> Store::open(const Path& folder) {
  const Path file = folder / platform::kDatabaseFile;
  // The CA is made after the database, so this is no first start.
  if (std::error_code missing; platform::exists(folder / platform::kAuthorityFile) &&
                               (std::filesystem::file_size(file, missing) == 0 || missing))
    return failure_of({"it is empty or missing", SQLITE_CORRUPT}, file);
  try {
    auto database = std::make_unique<SQLite::Database>(file.native(), SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
    database->setBusyTimeout(kBusyTimeoutMs);
    const int format = database->execAndGet("PRAGMA user_version").getInt();
    TRY(platform::check_format(format, kFormat, file));
    if (format != 0 && format < kOldestFormat)
      return fail(fmt::format("it has format {}, which no release of sparkd wrote", format), "use a new state folder",
                  file);
    if (const std::string verdict = database->execAndGet("PRAGMA quick_check(1)").getString(); verdict != "ok") {
      throw SQLite::Exception(verdict, SQLITE_CORRUPT);
    }
    database->exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON");
    Store store(file, std::move(database));
    TRY(store.write([&] {
      if (format == kFormat) return;
      if (format == 0) store.database_->exec(kSchema);
      for (int from = format == 0 ? kFormat : format; from < kFormat; ++from)
        store.database_->exec(kMigrations.at(from - kOldestFormat));
      store.database_->exec(fmt::format("PRAGMA user_version = {}", kFormat));
    }));
    create_ballast(file);
    return store;
  } catch (const SQLite::Exception& error) {
    if (drop_ballast(error, file)) return open(folder);
    return failure_of(error, file);
  }
}

Result<Store> Store::open_read_only(const Path& folder) {
  const Path file = folder / platform::kDatabaseFile;
  try {
    return Store(file, std::make_unique<SQLite::Database>(file.native(), SQLITE_OPEN_READONLY, kBusyTimeoutMs));
  } catch (const SQLite::Exception& error) {
    return failure_of(error, file);
  }
}

Result<core::Cluster> Store::load() const {
  return read([&] {
    core::Cluster cluster;
    query(*database_, "SELECT id, message FROM nodes", [&](SQLite::Statement& row) {
      cluster.nodes[row.getColumn(0).getString()].node = message_in<v1::Node>(row);
    });
    query(*database_, "SELECT name, message FROM workloads", [&](SQLite::Statement& row) {
      cluster.workloads[row.getColumn(0).getString()] = message_in<v1::Workload>(row);
    });
    query(*database_, "SELECT id FROM removed_nodes",
          [&](SQLite::Statement& row) { cluster.removed_nodes.insert(row.getColumn(0).getString()); });
    query(*database_, "SELECT message FROM settings",
          [&](SQLite::Statement& row) { cluster.settings = message_in<v1::ClusterSettings>(row); });
    cluster.held = database_->execAndGet("SELECT count(*) FROM flags WHERE name = 'held'").getInt() > 0;
    return cluster;
  });
}

Result<> Store::save(std::span<const core::Change> changes) {
  return write([&] {
    for (const core::Change& change : changes) save_change(*database_, change);
  });
}

Result<v1::Revision> Store::revision(const std::string& workload, uint32_t number) const {
  return read([&] {
    std::optional<v1::Revision> found;
    query(
        *database_, "SELECT message FROM revisions WHERE workload = ? AND number = ?",
        [&](SQLite::Statement& row) { found = message_in<v1::Revision>(row); }, workload, number);
    if (!found) throw SQLite::Exception(fmt::format("revision {} of {} is missing", number, workload), SQLITE_CORRUPT);
    return *found;
  });
}

Result<std::map<uint32_t, v1::Outcome>> Store::outcomes(const std::string& workload) const {
  return read([&] {
    std::map<uint32_t, v1::Outcome> outcomes;
    query(
        *database_, "SELECT number, outcome FROM revisions WHERE workload = ?",
        [&](SQLite::Statement& row) { outcomes[row.getColumn(0).getUInt()] = message_in<v1::Outcome>(row, "outcome"); },
        workload);
    return outcomes;
  });
}

Result<std::set<std::string>> Store::digests() const {
  return read([&] {
    std::set<std::string> digests;
    query(*database_, "SELECT digest FROM tuned",
          [&](SQLite::Statement& row) { digests.insert(row.getColumn(0).getString()); });
    const auto add = [&](const v1::Revision& revision) {
      for (const v1::Blob& mod : revision.launch().mods()) digests.insert(mod.digest());
      for (const v1::Step& step : revision.launch().before()) digests.insert(step.digest());
      for (const v1::Blob& file : revision.launch().tuned()) digests.insert(file.digest());
    };
    query(*database_, "SELECT message FROM revisions",
          [&](SQLite::Statement& row) { add(message_in<v1::Revision>(row)); });
    for (const v1::Profile& profile : messages_in<v1::Profile>(*database_, "SELECT message FROM profiles")) {
      for (const v1::Profile::Member& member : profile.members()) add(member.revision());
    }
    query(*database_, "SELECT message FROM workloads", [&](SQLite::Statement& row) {
      const auto workload = message_in<v1::Workload>(row);
      for (const v1::Group& group : workload.groups()) {
        for (const v1::RankResult& result : group.attempt().results()) {
          if (!result.output_digest().empty()) digests.insert(result.output_digest());
        }
      }
    });
    query(*database_, "SELECT message FROM experiments",
          [&](SQLite::Statement& row) { digests.merge(core::digests_of(message_in<v1::Experiment>(row))); });
    return digests;
  });
}

Result<> Store::add_event(const v1::Event& event) {
  return write([&] { insert_event(*database_, event); });
}

Result<std::vector<v1::Event>> Store::events(const std::string& workload, uint64_t after, uint32_t limit) const {
  return read([&] {
    std::vector<v1::Event> events;
    query(
        *database_, "SELECT id, message FROM events WHERE id > ?1 AND ?2 IN ('', workload) ORDER BY id DESC LIMIT ?3",
        [&](SQLite::Statement& row) {
          events.emplace_back(message_in<v1::Event>(row)).set_id(row.getColumn(0).getInt64());
        },
        static_cast<int64_t>(after), workload, limit);
    std::ranges::reverse(events);
    return events;
  });
}

Result<> Store::add_token(const StoredToken& token) {
  return write([&] {
    execute(*database_, "DELETE FROM tokens WHERE expires_unix_ms < ?", platform::unix_ms() - kExpiredTokensKeptMs);
    execute(*database_, "INSERT INTO tokens VALUES (?, ?, ?)", token.hash, token.expires_unix_ms, token.uses_left);
  });
}

Result<std::optional<StoredToken>> Store::token(const std::string& hash) const {
  return read([&] {
    std::optional<StoredToken> found;
    query(
        *database_, "SELECT expires_unix_ms, uses_left FROM tokens WHERE hash = ?",
        [&](SQLite::Statement& row) { found = {hash, row.getColumn(0).getInt64(), row.getColumn(1).getUInt()}; }, hash);
    return found;
  });
}

Result<> Store::add_node(const v1::Node& node) {
  return write([&] {
    execute(*database_, "UPDATE tokens SET uses_left = uses_left - 1 WHERE hash = ?", node.token_hash());
    execute(*database_, "INSERT INTO nodes VALUES (?, ?, ?)", node.id(), node.name(), node);
  });
}

Result<> Store::update_node(const v1::Node& node) {
  return write([&] { execute(*database_, "UPDATE nodes SET message = ? WHERE id = ?", node, node.id()); });
}

Result<> Store::remove_node(const std::string& id) {
  return write([&] {
    execute(*database_, "DELETE FROM nodes WHERE id = ?", id);
    execute(*database_, "INSERT OR IGNORE INTO removed_nodes VALUES (?)", id);
  });
}

Result<std::vector<v1::Webhook>> Store::webhooks() const {
  return read([&] { return messages_in<v1::Webhook>(*database_, "SELECT message FROM webhooks"); });
}

Result<> Store::set_webhook(const v1::Webhook& hook) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO webhooks VALUES (?, ?)", hook.name(), hook); });
}

Result<> Store::remove_webhook(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM webhooks WHERE name = ?", name); });
}

Result<core::GatewayConfig> Store::gateway_config() const {
  return read([&] {
    core::GatewayConfig config;
    query(*database_, "SELECT name, message FROM aliases",
          [&](SQLite::Statement& row) { config.aliases[row.getColumn(0).getString()] = message_in<v1::Alias>(row); });
    query(*database_, "SELECT name, message FROM api_keys",
          [&](SQLite::Statement& row) { config.keys[row.getColumn(0).getString()] = message_in<v1::ApiKey>(row); });
    return config;
  });
}

Result<> Store::set_alias(const v1::Alias& alias) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO aliases VALUES (?, ?)", alias.name(), alias); });
}

Result<> Store::remove_alias(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM aliases WHERE name = ?", name); });
}

Result<> Store::set_key(const v1::ApiKey& key) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO api_keys VALUES (?, ?)", key.name(), key); });
}

Result<> Store::remove_key(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM api_keys WHERE name = ?", name); });
}

Result<std::vector<v1::Blob>> Store::tuned() const {
  return read([&] {
    std::vector<v1::Blob> files;
    query(*database_, "SELECT name, digest FROM tuned ORDER BY name", [&](SQLite::Statement& row) {
      v1::Blob& file = files.emplace_back();
      file.set_name(row.getColumn(0).getString());
      file.set_digest(row.getColumn(1).getString());
    });
    return files;
  });
}

Result<> Store::add_tuned(const std::vector<v1::Blob>& files) {
  return write([&] {
    for (const v1::Blob& file : files)
      execute(*database_, "INSERT OR REPLACE INTO tuned VALUES (?, ?)", file.name(), file.digest());
  });
}

Result<> Store::remove_tuned(const std::vector<v1::Blob>& files) {
  return write([&] {
    for (const v1::Blob& file : files) execute(*database_, "DELETE FROM tuned WHERE name = ?", file.name());
  });
}

Result<std::vector<v1::Experiment>> Store::experiments() const {
  return read([&] { return messages_in<v1::Experiment>(*database_, "SELECT message FROM experiments"); });
}

Result<> Store::set_experiment(const v1::Experiment& experiment) {
  return write(
      [&] { execute(*database_, "INSERT OR REPLACE INTO experiments VALUES (?, ?)", experiment.name(), experiment); });
}

Result<> Store::remove_experiment(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM experiments WHERE name = ?", name); });
}

Result<std::vector<v1::Secret>> Store::secrets() const {
  return read([&] { return messages_in<v1::Secret>(*database_, "SELECT message FROM secrets ORDER BY name"); });
}

Result<> Store::set_secret(const v1::Secret& secret) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO secrets VALUES (?, ?)", secret.name(), secret); });
}

Result<> Store::remove_secret(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM secrets WHERE name = ?", name); });
}

Result<std::vector<v1::Profile>> Store::profiles() const {
  return read([&] { return messages_in<v1::Profile>(*database_, "SELECT message FROM profiles ORDER BY name"); });
}

Result<> Store::set_profile(const v1::Profile& profile) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO profiles VALUES (?, ?)", profile.name(), profile); });
}

Result<> Store::remove_profile(const std::string& name) {
  return write([&] { execute(*database_, "DELETE FROM profiles WHERE name = ?", name); });
}

Result<> Store::set_held(bool held) {
  return write([&] {
    execute(*database_, held ? "INSERT OR IGNORE INTO flags VALUES ('held')" : "DELETE FROM flags WHERE name = 'held'");
  });
}

Result<> Store::set_settings(const v1::ClusterSettings& settings) {
  return write([&] { execute(*database_, "INSERT OR REPLACE INTO settings VALUES (1, ?)", settings); });
}

Result<> Store::copy_to(const Path& file) const {
  return read([&] { execute(*database_, "VACUUM INTO ?", file.native()); });
}

}  // namespace sparkd::daemon
