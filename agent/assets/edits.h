#pragma once

#include "agent/assets/shelf.h"

namespace sparkd::agent {

// Keeps the files of a snapshot that are about to be repaired, since the owner may have changed them on purpose. They
// get a second name under `edited/` in the cache, so nothing is copied.
class Edits {
 public:
  Edits(Shelf& shelf, const Path& cache, std::string repository)
      : shelf_(shelf), cache_(cache), repository_(std::move(repository)) {}

  // Before the repair. With `blob_too`, also what the snapshot's link should lead to.
  Result<> keep(const v1::Manifest& manifest, const v1::File& file, bool blob_too) const;

  // After it. What was only cut short is deleted. Anything else is completed to a model's folder, which is returned.
  Result<std::optional<Path>> settle(const v1::Manifest& manifest, const core::Files& wanted) const;

 private:
  Path folder_of(const v1::Manifest& manifest, const std::string& ending = ".incomplete") const;

  Shelf& shelf_;
  const platform::Subtree cache_;
  const std::string repository_;
};

}  // namespace sparkd::agent
