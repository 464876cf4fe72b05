#include "daemon/store/backup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <re2/re2.h>

#include "daemon/store/store.h"
#include "platform/blob_store.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/ownership.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

constexpr int kBackupFormat = 1;
constexpr std::array kFiles{platform::kAuthorityFile, platform::kAuthorityKeyFile, platform::kWebTokenFile};
constexpr const char* kTables = R"(
  CREATE TABLE backup (format INTEGER NOT NULL, version TEXT NOT NULL, unix_ms INTEGER NOT NULL);
  CREATE TABLE backup_files (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL, content BLOB NOT NULL);
)";

// A temporary folder, which the destructor deletes with its content.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent) : path(parent / ("scratch-" + platform::random_hex(6))) {}
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { (void)platform::remove_tree(path); }

  const Path path;
};

Result<> add_files(const Path& copy, const Path& state_folder, const std::set<std::string>& digests) try {
  SQLite::Database database(copy.native(), SQLite::OPEN_READWRITE);
  database.exec(kTables);
  database.exec(
      fmt::format("INSERT INTO backup VALUES ({}, '{}', {})", kBackupFormat, platform::version(), platform::unix_ms()));
  core::Strings names(kFiles.begin(), kFiles.end());
  for (const std::string& digest : digests) {
    if (!digest.empty()) names.push_back("blobs/" + digest);
  }
  for (const std::string& name : names) {
    const std::string content = TRY(platform::read_file(state_folder / name, platform::BlobStore::kMaxBlobBytes));
    SQLite::Statement insert(database, "INSERT INTO backup_files VALUES (?, ?, ?)");
    insert.bind(1, name);
    insert.bind(2, platform::sha256_hex(content));
    insert.bindNoCopy(3, static_cast<const void*>(content.data()), static_cast<int>(content.size()));
    insert.exec();
  }
  return {};
} catch (const SQLite::Exception& error) {
  return fail(fmt::format("cannot write the backup: {}", error.what()), "check that the controller's disk has room",
              copy);
}

// Turns the backup in `folder` into a controller's state folder.
Result<v1::BackupListing> extract_files(const Path& folder) try {
  static const RE2 blob(R"(blobs/[0-9a-f]{64})");
  SQLite::Database database((folder / platform::kDatabaseFile).native(), SQLite::OPEN_READWRITE);
  v1::BackupListing listing;
  {
    SQLite::Statement about(database, "SELECT format, version, unix_ms FROM backup");
    about.executeStep();
    listing.set_version(core::printable(about.getColumn(1).getString()));
    listing.set_unix_ms(about.getColumn(2).getInt64());
    if (about.getColumn(0).getInt() > kBackupFormat ||
        database.execAndGet("PRAGMA user_version").getInt() > Store::kFormat)
      return bad_input(fmt::format("the backup is of sparkd {}, and too new for this one", listing.version()),
                       "upgrade sparkd first");
    TRY(platform::make_folder(folder / "blobs"));
    for (SQLite::Statement row(database, "SELECT name, sha256, content FROM backup_files"); row.executeStep();) {
      const std::string name = row.getColumn(0).getString();
      const std::string content = row.getColumn(2).getString();
      if ((!core::has(kFiles, name) && !RE2::FullMatch(name, blob)) ||
          platform::sha256_hex(content) != row.getColumn(1).getString())
        return bad_input(fmt::format("the backup's file {} is damaged", name), "use another backup");
      TRY(platform::write_file_durably(folder / name, content));
    }
  }
  database.exec("DROP TABLE backup; DROP TABLE backup_files; VACUUM");
  return listing;
} catch (const SQLite::Exception& error) {
  return bad_input(fmt::format("this is no backup of sparkd, or a damaged one: {}", error.what()),
                   "name a file that `sparkd backup` wrote");
}

Result<v1::BackupListing> unpack(const Path& file, const Path& folder) {
  TRY(platform::make_folder(folder));
  std::error_code error;
  if (!std::filesystem::copy_file(file, folder / platform::kDatabaseFile, error))
    return bad_input("cannot read the backup: " + error.message(), "check its name, and that the disk has room", file);
  std::filesystem::permissions(folder / platform::kDatabaseFile, std::filesystem::perms(0600), error);
  v1::BackupListing listing = TRY(at(file, extract_files(folder)));
  Result<Store> store = Store::open(folder);
  if (!store) return bad_input(store.error().cause, "use another backup", file);
  const core::Cluster cluster = TRY(store->load());
  for (const auto& [id, view] : cluster.nodes) listing.add_nodes(view.node.name());
  for (const auto& [name, workload] : cluster.workloads) {
    if (workload.kind() == v1::Workload::SERVICE) listing.add_deployments(name);
  }
  for (const v1::Secret& secret : TRY(store->secrets())) listing.add_secrets(secret.name());
  for (const v1::Blob& tuned : TRY(store->tuned())) listing.add_tuned(tuned.name());
  TRY(store->set_held(true));
  return listing;
}

Result<> move_into(const Path& folder, const Path& from, const core::Strings& names) {
  for (const std::string& name : names) {
    if (platform::exists(from / name) && ::rename((from / name).c_str(), (folder / name).c_str()) != 0)
      return platform::system_failure("move it", (from / name).native());
  }
  return {};
}

}  // namespace

Result<> stream_backup(const Path& state_folder, const std::function<bool(std::string_view)>& write) {
  const ScratchFolder scratch(state_folder);
  const Path copy = scratch.path / platform::kDatabaseFile;
  TRY(platform::make_folder(scratch.path));
  TRY(TRY(Store::open_read_only(state_folder)).copy_to(copy));
  // The copy says which blobs belong in the backup, because the controller goes on writing to the original.
  const std::set<std::string> digests = TRY(TRY(Store::open_read_only(scratch.path)).digests());
  TRY(add_files(copy, state_folder, digests));
  const platform::Fd file(::open(copy.c_str(), O_RDONLY | O_CLOEXEC));
  while (true) {
    std::string piece(platform::kMiB, '\0');
    const ssize_t count = ::read(file.get(), piece.data(), piece.size());
    if (count < 0) return platform::system_failure("read the file", copy.native());
    piece.resize(count);
    if (count == 0 || !write(piece)) return {};
  }
}

Result<v1::BackupListing> list_backup(const Path& file) {
  return unpack(file, ScratchFolder(platform::environment_variable("TMPDIR").value_or("/tmp")).path);
}

Result<Path> restore_backup(const Path& file, const Path& state_folder) {
  ::umask(077);
  TRY(platform::make_folder(state_folder));
  const platform::Fd lock = TRY(platform::lock_folder(state_folder, "controller"));
  const ScratchFolder scratch(state_folder);
  TRY(unpack(file, scratch.path));
  // The database goes first and comes last. With a CA and no database, a controller refuses to start.
  const core::Strings database{platform::kDatabaseFile, fmt::format("{}-wal", platform::kDatabaseFile),
                               fmt::format("{}-shm", platform::kDatabaseFile)};
  core::Strings others(kFiles.begin(), kFiles.end());
  others.emplace_back("blobs");
  Path earlier;
  if (std::ranges::any_of(std::array{platform::kDatabaseFile, platform::kAuthorityFile, "blobs"},
                          [&](const char* it) { return platform::exists(state_folder / it); })) {
    earlier = state_folder / fmt::format("before-restore-{}", platform::unix_ms());
    TRY(platform::make_folder(earlier));
    TRY(move_into(earlier, state_folder, database));
    TRY(move_into(earlier, state_folder, others));
  }
  TRY(move_into(state_folder, scratch.path, others));
  TRY(move_into(state_folder, scratch.path, database));
  platform::chown_to_folder_owner(state_folder);
  ::syncfs(lock.get());
  return earlier;
}

}  // namespace sparkd::daemon
