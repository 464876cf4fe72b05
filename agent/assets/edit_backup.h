#pragma once

#include "agent/assets/model_store.h"

namespace sparkd::agent {

// Backs up a snapshot's files before they are repaired, since the owner may have changed them on purpose. They get a
// hard link under `edited/` in the cache, so nothing is copied. Use it from one thread.
class EditBackup {
 public:
  EditBackup(ModelStore& store, const Path& cache, std::string repository)
      : store_(store), cache_(cache), repository_(std::move(repository)) {}

  // Backs the file up before its repair. With `blob_too`, the blob that the snapshot should link to is kept as well.
  Result<> keep(const v1::Manifest& manifest, const v1::File& file, bool blob_too) const;

  // Runs after the repair. Backups that were merely truncated are deleted; any others are completed to a whole model
  // folder, whose path is returned.
  Result<std::optional<Path>> finish(const v1::Manifest& manifest, const core::Files& wanted) const;

 private:
  Path folder_of(const v1::Manifest& manifest, const std::string& suffix = ".incomplete") const;

  ModelStore& store_;
  const platform::ConfinedDir cache_;
  const std::string repository_;
};

}  // namespace sparkd::agent
