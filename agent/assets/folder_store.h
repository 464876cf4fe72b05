#pragma once

#include "agent/assets/model_store.h"

namespace sparkd::agent {

// Stores a model in a plain folder outside the cache. Only files that sparkd wrote, and nobody has changed since, are
// ever replaced or removed. Any thread may call it.
class FolderStore final : public ModelStore {
 public:
  static constexpr std::string_view kSubject = "folder ";

  FolderStore(const Path& path, HashCaches& hash_caches);

  Result<v1::LocalAsset> describe() override;
  Result<core::Files> select(const v1::Manifest& manifest) const override;
  Result<FileState> check(const v1::Manifest& manifest, const v1::File& file, const ReadContext& progress) override;
  std::vector<Path> candidate_paths(const v1::Manifest& /*manifest*/, const v1::File& file) const override {
    return {file.path()};
  }
  StagingPaths staging(const v1::Manifest& manifest, const v1::File& file) const override;
  void begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& missing) override;
  Result<> install(const v1::Manifest& manifest, const v1::File& file) override;
  Result<> finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) override;

  v1::Manifest copies() const;
  Result<> remove_copies();

 private:
  core::Strings own_paths() const;
  bool is_ours(const v1::File& copy) const;
  // Tells weights that an engine would load from those of a checkpoint in a subfolder.
  bool is_loaded(const Path& path) const;
  core::Strings users_weights() const;
  // Removes the file, and the folders that this leaves empty.
  Result<> remove(Path path) const;

  const Path part_;  // The model's path within the tree.
};

}  // namespace sparkd::agent
