#include "agent/assets/hub_cache_store.h"

#include "agent/assets/model_archive.h"
#include "core/assets/archive.h"
#include "core/assets/asset.h"
#include "core/assets/listing.h"
#include "platform/ownership.h"

namespace sparkd::agent {
namespace {

constexpr size_t kMaxListBytes = 64 * platform::kMiB;

}  // namespace

HubCacheStore::HubCacheStore(const Path& cache, v1::Model model, HashCaches& hash_caches)
    : ModelStore(platform::ConfinedDir(cache / "hub"),
                 hash_caches.open(cache / "hub" / core::cache_folder_of(model.repository()))),
      model_(std::move(model)),
      folder_(core::cache_folder_of(model_.repository())),
      archive_(
          hash_caches.open(std::string(kArchiveSubject) + model_.repository())->read([](const v1::HashCacheFile& it) {
            return it.archive();
          })) {}

core::Strings HubCacheStore::commits() const {
  core::Strings names = platform::list_folder(tree.root() / folder_ / "snapshots");
  std::erase_if(names, std::not_fn(core::is_commit));
  return names;
}

v1::Manifest HubCacheStore::infer(const std::string& commit) const {
  std::map<std::string, v1::File> files;
  hashes->read([&](const v1::HashCacheFile& it) {
    if (!it.wanted().contains(commit)) return;
    for (const v1::File& file : it.wanted().at(commit).files()) files[file.path()] = file;
  });
  core::Strings unrecorded;
  for (const std::string& path : tree.files(in_snapshot(commit, ""), core::kMaxFiles)) {
    const Path place = in_snapshot(commit, path);
    if (files.contains(path) || tree.escapes_root(place)) continue;
    const std::string name = tree.link_target(place).filename();
    const std::optional<struct stat> info = tree.status(place);
    if (info && !S_ISREG(info->st_mode)) continue;
    v1::File& file = files[unrecorded.emplace_back(path)];
    file.set_path(path);
    if (info) file.set_size(info->st_size);
    file.set_loose(info && !core::is_hash(name));
    file.set_hash(core::is_hash(name) ? name : info ? hashes->hash_of(*info) : "");
  }
  if (!unrecorded.empty()) add_gaps(commit, unrecorded, files);
  v1::Manifest manifest;
  manifest.set_commit(commit);
  manifest.set_inferred(true);
  for (auto& [path, file] : files) *manifest.add_files() = std::move(file);
  return manifest;
}

// Adds the files that must be missing. A Hub client fetches only what it needs, so its list of the repository alone
// proves little.
void HubCacheStore::add_gaps(const std::string& commit, const core::Strings& unrecorded,
                             std::map<std::string, v1::File>& files) const {
  const auto known = [&](const std::string& path) {
    return files.contains(path) || tree.escapes_root(in_snapshot(commit, path));
  };
  const bool indexed = std::ranges::any_of(files, [](const auto& it) { return it.first.ends_with(".index.json"); });
  for (const std::string& path : unrecorded) {
    core::Strings set = indexed && !path.ends_with(".gguf") ? core::Strings() : core::parts_of(path);
    if (path.ends_with(".index.json")) {
      set = core::read_shard_index(tree.read(in_snapshot(commit, path), kMaxListBytes));
      for (std::string& shard : set) shard.insert(0, path.substr(0, path.rfind('/') + 1));
    }
    for (const std::string& part : std::ranges::any_of(set, known) ? set : core::Strings()) {
      if (!known(part)) files[part].set_path(part);
    }
  }
  for (const v1::File& file :
       core::read_cached_tree(tree.read(folder_ / "trees" / (commit + ".json"), kMaxListBytes))) {
    const bool essential =
        core::has(core::Strings{"config.json", "tokenizer.json", "tokenizer_config.json"}, file.path());
    if (files.contains(file.path()) || (essential && !model_.gguf() && !known(file.path()))) files[file.path()] = file;
  }
}

bool HubCacheStore::seems_whole(const v1::Manifest& manifest, const v1::File& file) {
  const Path place = in_snapshot(manifest.commit(), file.path());
  const std::optional<struct stat> info = tree.status(place);
  if (!info) return tree.escapes_root(place);
  const std::string known = hashes->hash_of(*info);
  return may_be_edited(file.path(), tree.open(place)) ||
         (known.empty() ? std::cmp_equal(info->st_size, file.size()) : known == file.hash());
}

// The archive speaks for a model that the cache lacks, or has only begun to get back.
Result<v1::LocalAsset> HubCacheStore::describe() {
  v1::LocalAsset cached = TRY(describe_cached());
  if (cached.whole() || archive_.empty()) return cached;
  const v1::ArchiveIndex index = ModelArchive(archive_, model_.repository()).read_index().value_or(v1::ArchiveIndex());
  if (index.format() == 0) cached.set_absent_archive(archive_);
  v1::LocalAsset archived = core::describe_archived(index, model_);
  const bool has_moved_on = cached.dated_unix_ms() > 0 && cached.manifest().commit() != archived.manifest().commit();
  return archived.archived() && !has_moved_on ? archived : cached;
}

platform::Fd HubCacheStore::open_archived(const v1::File& file) const {
  return archive_.empty() ? platform::Fd() : ModelArchive(archive_, model_.repository()).open(file);
}

Result<v1::LocalAsset> HubCacheStore::describe_cached() {
  for (const char* part : {"", "blobs", "snapshots"}) {
    if (tree.escapes_root(folder_ / part))
      return fail("it is a link that leads out of the cache", "move the folder itself there",
                  tree.root() / folder_ / part);
  }
  v1::LocalAsset local;
  const core::Strings present = commits();
  std::string commit =
      core::is_commit(model_.revision()) ? model_.revision() : std::string(core::trim(tree.read(ref(), kMaxRefBytes)));
  if (core::is_commit(commit)) {
    const std::optional<struct stat> info = tree.status(ref());
    local.set_dated_unix_ms(std::max<int64_t>(1, info ? nanoseconds_of(info->st_mtim) / 1'000'000 : 0));
  } else if (model_.revision().empty() && present.size() == 1) {
    commit = present.front();  // A download by commit writes no ref. With no date, this is only a guess.
  }
  if (!core::has(present, commit)) return v1::LocalAsset();
  // A fetch may begin meanwhile. It records its list before it adds a file, so the record is read last, and in one go.
  const bool interrupted = std::ranges::any_of(platform::list_folder(tree.root() / folder_ / "blobs"),
                                               [](const std::string& it) { return it.ends_with(".incomplete"); });
  v1::Manifest& manifest = *local.mutable_manifest() = infer(commit);
  hashes->read([&](const v1::HashCacheFile& it) {
    if (it.manifests().contains(commit)) manifest = it.manifests().at(commit);
    // The part may be of any commit, so it casts doubt only on the first fetch, and never on a restart.
    local.set_doubtful(interrupted && !it.wanted().contains(commit));
  });
  for (v1::File& file : *manifest.mutable_files()) {
    const platform::Fd found = tree.open(in_snapshot(commit, file.path()));
    if (!found || file.loose() || !may_be_edited(file.path(), found)) continue;
    const std::string hash = hash_of(found, file.hash(), {});
    file.set_edited_hash(hash != file.hash() ? hash : "");
    file.set_edited_size(size_of(found));
  }
  local.set_whole(core::is_enough(manifest, model_) &&
                  std::ranges::all_of(TRY(select(manifest)), [&](const v1::File& it) {
                    return core::is_dispensable(it.path()) || seems_whole(manifest, it);
                  }));
  return local;
}

Result<FileState> HubCacheStore::check(const v1::Manifest& manifest, const v1::File& file,
                                       const ReadContext& progress) {
  const auto state_of = [&](const platform::Fd& found) {
    if (!found) return FileState::kAbsent;
    const bool may_match = size_of(found) == file.size() || (manifest.inferred() && !file.loose());
    if (may_match && (file.hash().empty() || hash_of(found, file.hash(), progress) == file.hash()))
      return FileState::kWhole;
    return may_be_edited(file.path(), found) ? FileState::kEdited : FileState::kDamaged;
  };
  const Path place = in_snapshot(manifest.commit(), file.path());
  if (tree.escapes_root(place)) return FileState::kEdited;
  const FileState seen = state_of(tree.open(place));
  if (seen <= FileState::kEdited || file.loose() || file.hash().empty()) return seen;
  const FileState stored = state_of(tree.open(blob(file.hash())));
  // If the blob is good, a plain file in the link's place is the user's edit.
  if (seen == FileState::kDamaged && stored == FileState::kWhole && tree.link_target(place).empty())
    return FileState::kEdited;
  return stored <= FileState::kEdited ? FileState::kUnlinked : std::max(seen, stored);
}

std::vector<Path> HubCacheStore::candidate_paths(const v1::Manifest& manifest, const v1::File& file) const {
  std::vector<Path> found;
  if (!file.loose() && !file.hash().empty()) found.push_back(blob(file.hash()));
  if (core::is_commit(manifest.commit())) found.push_back(in_snapshot(manifest.commit(), file.path()));
  return found;
}

ModelStore::StagingPaths HubCacheStore::staging(const v1::Manifest& manifest, const v1::File& file) const {
  return {blob(file.hash() + ".incomplete"), ".locks" / folder_ / (file.hash() + ".lock"),
          candidate_paths(manifest, file).front()};
}

void HubCacheStore::remember(const v1::Manifest& manifest, const core::Files& wanted) {
  hashes->update([&](v1::HashCacheFile& it) {
    const auto pristine = [](v1::File& file) {
      file.clear_edited_hash();
      file.clear_edited_size();
    };
    if (!manifest.inferred())
      std::ranges::for_each(*((*it.mutable_manifests())[manifest.commit()] = manifest).mutable_files(), pristine);
    std::map<std::string, v1::File> files;
    auto& stored = *(*it.mutable_wanted())[manifest.commit()].mutable_files();
    for (const v1::File& file : stored) files[file.path()] = file;
    for (const v1::File& file : wanted) {
      if (!file.loose()) pristine(files[file.path()] = file);
    }
    stored.Clear();
    for (auto& [path, file] : files) *stored.Add() = std::move(file);
  });
}

// What a container has left to root is handed back first, so that new files get the right owner.
void HubCacheStore::begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& /*missing*/) {
  platform::chown_to_folder_owner(tree.root().parent_path());
  remember(manifest, wanted);
}

Result<> HubCacheStore::install(const v1::Manifest& manifest, const v1::File& file) {
  if (file.loose()) return {};
  const Path place = in_snapshot(manifest.commit(), file.path());
  return tree.link(blob(file.hash()).lexically_relative(place.parent_path()), place);
}

// The Hub's client does not trim a ref, so one that ends in a line feed is rewritten.
Result<> HubCacheStore::finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) {
  remember(manifest, wanted);
  if (core::is_commit(model_.revision()) || (!refreshed && tree.read(ref(), kMaxRefBytes) == manifest.commit()))
    return {};
  return tree.write(ref(), manifest.commit());
}

}  // namespace sparkd::agent
