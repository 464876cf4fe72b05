#include "agent/assets/folder_store.h"
#include "agent/assets/garbage.h"
#include "agent/assets/maintenance.h"
#include "agent/assets/model_archive.h"
#include "agent/assets/model_fetcher.h"
#include "core/assets/asset.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using Request = v1::MaintenanceRequest;

class ModelMaintenance {
 public:
  explicit ModelMaintenance(const Maintenance& maintenance)
      : maintenance_(maintenance), request_(maintenance.request) {}

  Result<> visit(HubCacheStore& repository, const std::string& name) {
    const Paths all = repository_paths(repository);
    v1::Item item = item_of(v1::Item::MODEL, name, repository, all);
    std::vector<v1::Manifest> snapshots;
    for (const std::string& commit : repository.commits()) snapshots.push_back(repository.infer(commit));
    item.set_version(repository.describe().value_or(v1::LocalAsset()).manifest().commit());
    if (item.version().empty() && !snapshots.empty()) item.set_version(snapshots.back().commit());
    for (const v1::Manifest& manifest : snapshots) {
      const auto& files = manifest.files();
      if (manifest.commit() == item.version())
        item.set_whole(
            std::ranges::any_of(files, core::is_main_weights, &v1::File::path) &&
            std::ranges::all_of(files, [&](const v1::File& it) { return repository.seems_whole(manifest, it); }));
    }
    if (request_.action() == Request::VERIFY) TRY(verify(repository, snapshots, item));
    if (request_.action() <= Request::VERIFY) return add(item);
    if (request_.action() == Request::REMOVE || is_unused(item))
      return remove(item, name,
                    [&] { return remove_paths(repository.tree, all).map([&] { repository.hashes->erase(); }); });

    // Another program may still be at work on a recent unfinished file.
    constexpr int64_t kDayMs = 86'400'000;
    const Paths old = find_garbage(repository, {request_.keep().begin(), request_.keep().end()},
                                   std::max(unused_since_, now_ - kDayMs));
    if (old.empty()) return {};
    return remove(item_of(v1::Item::LEFTOVERS, name, repository, old), name,
                  [&] { return remove_paths(repository.tree, old); });
  }

  Result<> visit(FolderStore& folder, const std::string& name) {
    const v1::Manifest copies = folder.copies();
    Paths paths;
    for (const v1::File& file : copies.files()) paths.insert(file.path());
    v1::Item item = item_of(v1::Item::FOLDER, name, folder, paths);
    if (item.bytes() == 0) return {};
    item.set_whole(std::ranges::all_of(paths, [&](const Path& it) { return folder.tree.status(it).has_value(); }));
    if (request_.action() == Request::VERIFY) TRY(verify(folder, {copies}, item));
    if (request_.action() <= Request::VERIFY) return add(item);
    if (request_.action() == Request::PRUNE && !is_unused(item)) return {};
    return remove(item, name, [&] { return folder.remove_copies(); });
  }

  // The archive's disk is not touched. Once the cache has nothing to remove, a removal only forgets the place.
  void visit_archive(HashCache& record, const std::string& name) {
    const bool forgets = request_.action() == Request::REMOVE && std::ranges::count(items, name, &v1::Item::name) == 0;
    if (request_.action() != Request::LIST && !forgets) return;
    v1::Item& item = items.emplace_back();
    item.set_kind(v1::Item::ARCHIVE);
    item.set_name(name);
    item.set_whole(true);
    record.read([&](const v1::HashCacheFile& it) {
      item.set_origin(it.archive());
      item.set_bytes(forgets ? 0 : it.archived_bytes());
      item.set_used_unix_ms(it.used_unix_ms());
    });
    if (!forgets || request_.dry_run()) return;
    record.erase();
    maintenance_.warn(fmt::format("the archive of {} is forgotten, and its files stay in {}", name, item.origin()));
  }

  // The parts of a compile cache depend on each other, so it is emptied whole or not at all.
  Result<> visit_compile_cache(const Path& folder, const std::string& name) {
    const platform::ConfinedDir tree(folder);
    const DiskUsage usage = disk_usage(tree, {""});
    v1::Item item;
    item.set_kind(v1::Item::COMPILE_CACHE);
    item.set_name(folder);
    item.set_bytes(usage.bytes);
    const int64_t used = maintenance_.hash_caches.open(kCompileCacheSubject + name)->used_unix_ms();
    if (used > 0) item.set_used_unix_ms(std::max(used, usage.touched_unix_ms));
    item.set_whole(true);
    if (usage.bytes == 0) return {};
    if (request_.action() == Request::LIST) return add(item);
    if (request_.action() != Request::PRUNE || !is_unused(item)) return {};
    const core::Strings entries = platform::list_folder(folder);
    return remove(item, name, [&] { return remove_paths(tree, {entries.begin(), entries.end()}); });
  }

  Items items;

 private:
  static v1::Item item_of(v1::Item::Kind kind, const std::string& name, const ModelStore& store, const Paths& paths) {
    v1::Item item;
    item.set_kind(kind);
    item.set_name(name);
    item.set_bytes(disk_usage(store.tree, paths).bytes);
    item.set_used_unix_ms(store.hashes->used_unix_ms());
    return item;
  }

  static Result<> remove_paths(const platform::ConfinedDir& tree, const Paths& paths) {
    for (const Path& path : paths) TRY(tree.remove(path));
    return {};
  }

  Result<> add(const v1::Item& item) {
    items.push_back(item);
    return {};
  }

  // An item that sparkd has never used is the user's, and is never pruned.
  bool is_unused(const v1::Item& item) const {
    return item.used_unix_ms() > 0 && item.used_unix_ms() < unused_since_ && !core::has(request_.keep(), item.name());
  }

  Result<> remove(const v1::Item& item, const std::string& name, const std::function<Result<>()>& removal) {
    if (TRY(maintenance_.unless_used(name, [&] { return request_.dry_run() ? Result<>() : removal(); })))
      return add(item);
    if (request_.action() == Request::PRUNE) return {};
    return fail(name + " is in use", "stop the deployment or the pull that uses it");
  }

  // Hashes every file again. The hashes are recorded, so the next start repairs what is damaged.
  Result<> verify(ModelStore& store, const std::vector<v1::Manifest>& manifests, v1::Item& item) const {
    store.hashes->update([](v1::HashCacheFile& it) { it.clear_hashes(); });
    for (const v1::Manifest& manifest : manifests) {
      const core::Files files(manifest.files().begin(), manifest.files().end());
      const std::vector<FileState> states =
          TRY(check_files(store, manifest, files, item.name(), maintenance_.progress));
      for (size_t index = 0; index < files.size(); ++index) {
        const std::string path = manifests.size() > 1
                                     ? fmt::format("{} at {:.8}", files[index].path(), manifest.commit())
                                     : files[index].path();
        if (states[index] == FileState::kEdited) item.add_notes(path + " has been edited");
        if (states[index] == FileState::kWhole && files[index].hash().empty())
          item.add_notes(path + " has no known hash");
        if (states[index] > FileState::kEdited)
          item.add_problems(path + (states[index] == FileState::kDamaged ? " is damaged" : " is missing"));
      }
    }
    item.set_whole(item.whole() && item.problems().empty());
    return {};
  }

  const Maintenance& maintenance_;
  const Request& request_;
  const int64_t now_ = platform::unix_ms();
  const int64_t unused_since_ = now_ + 1 - (int64_t{request_.unused_seconds()} * 1000);
};

}  // namespace

Result<Items> maintain_models(const Maintenance& maintenance, const Owner& owner, const Path& compile_caches) {
  constexpr std::string_view kPrefix = "models--";
  const Request& request = maintenance.request;
  const auto asked = [&](const std::string& name) {
    return request.names().empty() ? request.action() != Request::REMOVE : core::has(request.names(), name);
  };
  ModelMaintenance models(maintenance);
  for (const std::string& folder : platform::list_folder(owner.model_cache / "hub")) {
    const std::string name =
        folder.starts_with(kPrefix) ? core::replace_all(folder.substr(kPrefix.size()), "--", "/") : "";
    const std::optional<v1::Model> model = core::parse_repository(name);
    if (!model || !asked(name)) continue;
    HubCacheStore repository(owner.model_cache, *model, maintenance.hash_caches);
    TRY(models.visit(repository, name));
  }
  for (const std::string& subject : maintenance.hash_caches.subjects()) {
    if (subject.starts_with(kArchiveSubject) && asked(subject.substr(kArchiveSubject.size())))
      models.visit_archive(*maintenance.hash_caches.open(subject), subject.substr(kArchiveSubject.size()));
    const std::string name =
        subject.starts_with(FolderStore::kSubject) ? subject.substr(FolderStore::kSubject.size()) : "";
    if (name.empty() || !asked(name)) continue;
    FolderStore folder(name, maintenance.hash_caches);
    TRY(models.visit(folder, name));
  }
  for (const std::string& cache : request.compile_caches()) {
    if (!request.names().empty() || !core::is_safe_path(cache)) continue;
    for (const Path& root : {compile_caches, owner.account.home}) {
      if (!platform::ConfinedDir(root).escapes_root(cache)) TRY(models.visit_compile_cache(root / cache, cache));
    }
  }
  return std::move(models.items);
}

}  // namespace sparkd::agent
