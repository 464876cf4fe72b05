// Moves a repository from the node's cache to an archive. The original goes last, and only if all else has worked.
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "agent/assets/garbage.h"
#include "agent/assets/maintenance.h"
#include "agent/assets/model_archive.h"
#include "agent/assets/model_fetcher.h"
#include "core/assets/archive.h"
#include "core/assets/asset.h"
#include "core/text/sizes.h"

namespace sparkd::agent {
namespace {

bool is_in_memory(const char* folder) {
  struct statfs disk{};
  return ::statfs(folder, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
}

class Archiving {
 public:
  Archiving(const v1::ArchiveRequest& request, const Maintenance& maintenance, const Path& cache,
            const v1::Model& model)
      : request_(request), maintenance_(maintenance), store_(cache, model, maintenance.hash_caches) {}

  Result<v1::ArchiveReply> run() {
    reply_.set_cached(!store_.commits().empty());
    if (reply_.cached()) TRY(unless_used([] { return Result<>(); }));
    if (request_.step() == v1::ArchiveRequest::LOOK) TRY(look());
    if (request_.step() == v1::ArchiveRequest::MOVE) TRY(move());
    if (request_.step() == v1::ArchiveRequest::DROP) TRY(drop());
    return reply_;
  }

 private:
  // A missing folder is made only on a disk of its own, since elsewhere it is most likely a disk that is not mounted.
  Result<> look() {
    std::error_code ignored;
    const Path real = std::filesystem::weakly_canonical(folder_, ignored) / "";
    if (real.native().starts_with((std::filesystem::weakly_canonical(store_.tree.root(), ignored) / "").native()))
      return bad_input("this folder is in the model cache itself", "name a folder on another disk", folder_);
    const std::optional<dev_t> disk = disk_of(folder_) ? disk_of(folder_) : disk_of(folder_.parent_path());
    const bool own = disk == disk_of(store_.tree.root()) || disk == disk_of("/");
    // A USB disk's mount point is often under /run.
    if (disk && !own && std::ranges::any_of(std::array{"/run", "/dev/shm", "/tmp"}, [&](const char* it) {
          return disk == disk_of(it) && is_in_memory(it);
        }))
      return bad_input("this folder is in the node's memory, which a reboot empties", "mount the disk first", folder_);
    if (disk && !own) reply_.set_folder(v1::ArchiveReply::OTHER_DISK);
    if (disk_of(folder_) && own) reply_.set_folder(v1::ArchiveReply::SAME_DISK);
    reply_.set_archived(TRY(archive_.read_index()).format() > 0);
    return {};
  }

  Result<> move() {
    if (!reply_.cached()) return adopt();
    const v1::ArchiveIndex own = TRY(take_stock());
    TRY(archive_.begin_writing());
    v1::ArchiveIndex index = TRY(archive_.read_index());
    const Result<> copied = copy_files().and_then([&] {
      for (const v1::File& it : core::add_to_index(index, own, request_.index()))
        maintenance_.warn(
            fmt::format("the archive had another {}, which stays there as blobs/{}", it.path(), it.hash()));
      index.set_format(ModelArchive::kFormat);
      return archive_.write_index(index);
    });
    if (!copied) {
      Error error = copied.error();
      error.remedy = (error.remedy.empty() ? "check the disk" : error.remedy) +
                     ". The model is still on the node, and the same command goes on from here";
      return Failure(error);
    }
    *reply_.mutable_index() = own;
    return unless_used([&]() -> Result<> {
      TRY(archive_.check_disk());
      if (const std::string path = core::first_not_in(own, TRY(take_stock())); !path.empty())
        return fail(path + " has changed during the copy, so nothing was deleted", "run the command again");
      TRY(remember(index));
      return remove();
    });
  }

  // The archive is verified here too, since other nodes delete their copies on its word.
  Result<> adopt() {
    const v1::ArchiveIndex& index = *reply_.mutable_index() = TRY(archive_.read_index());
    std::map<std::string, v1::File> files;
    uint64_t total = 0;
    for (const v1::Manifest& snapshot : index.snapshots()) {
      for (const v1::File& file : snapshot.files())
        total += !file.hash().empty() && files.emplace(file.hash(), file).second ? file.size() : 0;
    }
    maintenance_.progress.meter->begin("reading the archive of " + name_, 0, total);
    for (const auto& [hash, file] : files) {
      if (TRY(at(folder_, archive_.verify(file, maintenance_.progress)))) continue;
      return fail(fmt::format("{} of {} is damaged in the archive", file.path(), name_),
                  "`sparkd pull` the model to this node, and archive it again", folder_);
    }
    return remember(index);
  }

  Result<> drop() {
    TRY(take_stock());  // Files are hashed before the lock is taken, which holds up every start.
    return unless_used([&]() -> Result<> {
      const std::string path = core::first_not_in(request_.index(), TRY(take_stock()));
      if (path.empty()) return remove();
      maintenance_.warn(fmt::format(
          "{0} stays here, since this node does not have {1}, and the archive lacks its {2}; `sparkd model rm {0}` "
          "deletes it",
          name_, folder_.native(), path));
      return {};
    });
  }

  Result<> copy_files() const {
    uint64_t total = 0;
    uint64_t missing = 0;
    for (const auto& [hash, it] : sources_) {
      total += it.file.size();
      missing += archive_.open(it.file) ? 0 : it.file.size();
    }
    const uint64_t begun = archive_.unfinished_bytes();
    if (struct statvfs disk{}; ::statvfs(folder_.c_str(), &disk) == 0 && disk.f_blocks > 0 &&
                               core::less_or_zero(missing, begun) > disk.f_bavail * disk.f_frsize)
      return fail(fmt::format("the disk has too little space: {} more is needed, and {} is free",
                              core::size_text(static_cast<double>(missing - begun)),
                              core::size_text(static_cast<double>(disk.f_bavail * disk.f_frsize))),
                  "free some", folder_);
    maintenance_.progress.meter->begin(fmt::format("archiving {}, and reading it back", name_), 0, total + missing);
    for (const auto& [hash, it] : sources_) {
      TRY(archive_.add(it.file, store_.tree.open(it.path), maintenance_.progress));
    }
    return {};
  }

  Failure unreadable(const Path& path) const {
    return fail("the agent cannot read all of this, so nothing was moved",
                "give it to the agent's user with `sudo chown -R`", store_.tree.root() / path);
  }

  // The archive takes snapshots and refs. Anything else that is not the Hub client's own would be lost.
  Result<> check_nothing_else() {
    const Path& home = store_.folder();
    const auto refuse = [&](const Path& path) {
      return fail("this is no file of the model's that an archive could keep", "move it out of the cache",
                  store_.tree.root() / path);
    };
    for (const std::string& name : platform::list_folder(store_.tree.root() / home)) {
      if (!core::has(core::Strings{"blobs", "refs", "snapshots", "trees", ".no_exist"}, name))
        return refuse(home / name);
    }
    std::error_code code;
    for (std::filesystem::recursive_directory_iterator it(store_.tree.root() / home, code), end; !code && it != end;)
      it.increment(code);
    if (code) return unreadable(home);
    const core::Strings paths = store_.tree.files(home / "snapshots", core::kMaxFiles);
    if (paths.size() > core::kMaxFiles)
      return fail(fmt::format("{} has more than the limit of {} files", name_, core::kMaxFiles), "prune it first");
    for (const std::string& path : paths) {
      if (!core::is_commit(path.substr(0, path.find('/'))) || store_.tree.escapes_root(home / "snapshots" / path))
        return refuse(home / "snapshots" / path);
    }
    return store_.describe().map([](const v1::LocalAsset& /*local*/) {});
  }

  // Lists the repository as it is: an edited file with its own hash, and a missing one with none.
  Result<v1::ArchiveIndex> take_stock() {
    TRY(check_nothing_else());
    v1::ArchiveIndex index;
    for (const std::string& commit : store_.commits()) {
      v1::Manifest& snapshot = *index.add_snapshots() = store_.infer(commit);
      const std::vector<FileState> states = TRY(check_files(
          store_, snapshot, {snapshot.files().begin(), snapshot.files().end()}, name_, maintenance_.progress));
      for (auto state = states.begin(); v1::File& file : *snapshot.mutable_files())
        TRY(note_file(snapshot, file, *state++));
    }
    const Path refs = store_.folder() / "refs";
    for (const std::string& name : store_.tree.files(refs, core::kMaxFiles)) {
      const std::string commit(core::trim(store_.tree.read(refs / name, kMaxRefBytes)));
      const std::optional<struct stat> info = store_.tree.status(refs / name);
      if (!info || !core::is_commit(commit) || !core::check_revision(name)) continue;
      (*index.mutable_refs())[name].set_commit(commit);
      (*index.mutable_refs())[name].set_dated_unix_ms(nanoseconds_of(info->st_mtim) / 1'000'000);
    }
    return index;
  }

  Result<> note_file(const v1::Manifest& snapshot, v1::File& file, FileState state) {
    const std::vector<Path> places = store_.candidate_paths(snapshot, file);
    if (state == FileState::kAbsent) {
      file.clear_hash();
      const auto there =
          std::ranges::find_if(places, [&](const Path& it) { return store_.tree.status(it).has_value(); });
      return there == places.end() ? Result<>() : unreadable(*there);
    }
    const Path& path = state == FileState::kUnlinked ? places.front() : places.back();
    const platform::Fd source = store_.tree.open(path);
    if (state == FileState::kEdited || file.hash().empty()) {
      file.set_hash(store_.hash_of(source, "", maintenance_.progress));
      file.set_loose(true);
    }
    if (state == FileState::kDamaged || file.hash().empty())
      return fail(fmt::format("{} of {} is damaged, so nothing was moved", file.path(), name_),
                  fmt::format("`sparkd pull {}` repairs it", name_));
    file.set_size(size_of(source));
    sources_[file.hash()] = {file, path};
    return {};
  }

  Result<> remember(const v1::ArchiveIndex& index) const {
    std::map<std::string, uint64_t> sizes;
    for (const v1::Manifest& snapshot : index.snapshots()) {
      for (const v1::File& file : snapshot.files()) sizes[file.hash()] = file.hash().empty() ? 0 : file.size();
    }
    const std::shared_ptr<HashCache> record = maintenance_.hash_caches.open(std::string(kArchiveSubject) + name_);
    record->update([&](v1::HashCacheFile& it) {
      it.set_archive(folder_);
      it.clear_archived_bytes();
      for (const auto& [hash, size] : sizes) it.set_archived_bytes(it.archived_bytes() + size);
    });
    record->mark_used();
    record->save();
    return {};
  }

  Result<> remove() {
    const Paths paths = repository_paths(store_);
    reply_.set_freed_bytes(disk_usage(store_.tree, paths).bytes);
    for (const Path& path : paths) TRY(store_.tree.remove(path));
    store_.hashes->erase();
    return {};
  }

  Result<> unless_used(const std::function<Result<>()>& work) const {
    if (TRY(maintenance_.unless_used(name_, work))) return {};
    return fail(name_ + " is in use", "stop the deployment or the pull that uses it");
  }

  struct Source {
    v1::File file;
    Path path;
  };

  const v1::ArchiveRequest& request_;
  const Maintenance& maintenance_;
  const std::string& name_ = request_.model();
  const Path folder_ = request_.folder();
  HubCacheStore store_;
  ModelArchive archive_{folder_, name_};
  std::map<std::string, Source> sources_;  // By hash.
  v1::ArchiveReply reply_;
};

}  // namespace

Result<v1::ArchiveReply> archive_model(const v1::ArchiveRequest& request, const Maintenance& maintenance,
                                       const Path& cache) {
  const std::optional<v1::Model> model = core::parse_repository(request.model());
  if (!model) return bad_input("this is no repository", "write ORG/NAME");
  lower_thread_priority();
  return Archiving(request, maintenance, cache, *model).run();
}

}  // namespace sparkd::agent
