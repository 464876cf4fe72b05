#pragma once

#include "agent/assets/shelf.h"

namespace sparkd::agent {

// A model outside the cache. Only files that sparkd has written there, and nobody since, are ever replaced or removed.
class ModelFolder final : public Shelf {
 public:
  static constexpr std::string_view kSubject = "folder ";

  ModelFolder(const Path& path, Ledgers& ledgers);

  Result<v1::Holding> describe() override;
  Result<core::Files> select(const v1::Manifest& manifest) const override;
  Result<Verdict> check(const v1::Manifest& manifest, const v1::File& file, const Reading& reading) override;
  std::vector<Path> places(const v1::Manifest& /*manifest*/, const v1::File& file) const override {
    return {file.path()};
  }
  Landing landing(const v1::Manifest& manifest, const v1::File& file) const override;
  void begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& missing) override;
  Result<> land(const v1::Manifest& manifest, const v1::File& file) override;
  Result<> finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) override;

  v1::Manifest copies() const;
  Result<> remove_copies();

 private:
  core::Strings own_paths() const;
  bool is_ours(const v1::File& copy) const;
  // Weights that an engine would read, and not those of a checkpoint in a folder below.
  bool is_loaded(const Path& path) const;
  core::Strings users_weights() const;
  // With the folders that this leaves empty.
  Result<> remove(Path path) const;

  const Path part_;  // Within the tree.
};

}  // namespace sparkd::agent
