#include "core/assets/archive.h"

#include <set>

#include "core/assets/asset.h"
#include "core/assets/selection.h"

namespace sparkd::core {
namespace {

using Contents = std::set<std::tuple<std::string, std::string, std::string>>;  // Each commit, path and hash.

Contents contents_of(const v1::ArchiveIndex& index) {
  Contents all;
  for (const v1::Manifest& snapshot : index.snapshots()) {
    for (const v1::File& file : snapshot.files()) all.emplace(snapshot.commit(), file.path(), file.hash());
  }
  return all;
}

}  // namespace

bool is_sound(const v1::ArchiveIndex& index) {
  return index.format() > 0 && std::ranges::all_of(index.snapshots(), [](const v1::Manifest& it) {
           return is_commit(it.commit()) && std::ranges::all_of(it.files(), [](const v1::File& file) {
                    return is_safe_path(file.path()) && (file.hash().empty() || is_hash(file.hash()));
                  });
         });
}

std::vector<v1::File> add_to_index(v1::ArchiveIndex& index, const v1::ArchiveIndex& added,
                                   const v1::ArchiveIndex& just_added) {
  const Contents recent = contents_of(just_added);
  std::vector<v1::File> replaced;
  for (const v1::Manifest& snapshot : added.snapshots()) {
    const auto known = std::ranges::find(*index.mutable_snapshots(), snapshot.commit(), &v1::Manifest::commit);
    v1::Manifest& merged = known != index.mutable_snapshots()->end() ? *known : *index.add_snapshots();
    std::map<std::string, v1::File> files;
    for (const v1::File& file : merged.files()) files[file.path()] = file;
    for (const v1::File& file : snapshot.files()) {
      v1::File& entry = files.try_emplace(file.path(), file).first->second;
      const bool keeps_edit =
          entry.loose() && !file.loose() && recent.contains({snapshot.commit(), entry.path(), entry.hash()});
      if (file.hash().empty() || keeps_edit) continue;
      if (!entry.hash().empty() && entry.hash() != file.hash()) replaced.push_back(entry);
      entry = file;
    }
    merged = snapshot;
    merged.clear_files();
    for (auto& [path, file] : files) *merged.add_files() = std::move(file);
  }
  for (const auto& [name, ref] : added.refs()) {
    v1::ArchiveIndex::Ref& known = (*index.mutable_refs())[name];
    if (ref.dated_unix_ms() >= known.dated_unix_ms()) known = ref;
  }
  return replaced;
}

std::string first_not_in(const v1::ArchiveIndex& index, const v1::ArchiveIndex& own) {
  const Contents kept = contents_of(index);
  for (const v1::Manifest& snapshot : own.snapshots()) {
    for (const v1::File& file : snapshot.files()) {
      if (!file.hash().empty() && !kept.contains({snapshot.commit(), file.path(), file.hash()})) return file.path();
    }
  }
  return "";
}

v1::LocalAsset describe_archived(const v1::ArchiveIndex& index, const v1::Model& model) {
  v1::LocalAsset found;
  std::string commit = model.revision();
  if (const auto ref = index.refs().find(commit.empty() ? "main" : commit); ref != index.refs().end()) {
    commit = ref->second.commit();
    found.set_dated_unix_ms(std::max<int64_t>(1, ref->second.dated_unix_ms()));
  } else if (commit.empty() && index.snapshots_size() == 1) {
    commit = index.snapshots(0).commit();
  } else {
    found.set_dated_unix_ms(1);
  }
  const auto snapshot = std::ranges::find(index.snapshots(), commit, &v1::Manifest::commit);
  if (snapshot == index.snapshots().end() || !is_enough(*snapshot, model)) return {};
  *found.mutable_manifest() = *snapshot;
  found.set_archived(true);
  return found;
}

// Where one node has the disk, a folder of the same name on another node's own disk is an empty mount point.
Result<std::map<std::string, v1::ArchiveRequest::Step>> plan_archiving(
    const std::map<std::string, v1::ArchiveReply>& seen, const std::string& model, const std::string& folder) {
  v1::ArchiveReply::Folder best = v1::ArchiveReply::ABSENT;
  for (const auto& [node, it] : seen) best = std::max(best, it.folder());
  if (best == v1::ArchiveReply::ABSENT)
    return bad_input("no node has this folder", "mount the disk, or make the folder", folder);
  std::map<std::string, v1::ArchiveRequest::Step> steps;
  Strings with_folder;
  bool moves = false;
  for (const auto& [node, it] : seen) {
    if (it.folder() == best) with_folder.push_back(node);
    const bool takes_part = it.folder() == best && (it.cached() || it.archived());
    if (takes_part || it.cached()) steps[node] = takes_part ? v1::ArchiveRequest::MOVE : v1::ArchiveRequest::DROP;
    moves = moves || takes_part;
  }
  if (steps.empty()) return bad_input(fmt::format("no node has `{}`", model), "give a name from `sparkd model list`");
  if (moves) return steps;
  return bad_input(fmt::format("the folder is on {}, and {} is not", join(with_folder, ", "), model),
                   fmt::format("mount the disk on {}, or run `sparkd pull {} --node {}` first", steps.begin()->first,
                               model, with_folder.front()),
                   folder);
}

}  // namespace sparkd::core
