#pragma once

#include "agent/assets/model_store.h"

namespace sparkd::agent {

inline constexpr size_t kMaxRefBytes = 256;

// Stores a repository in a Hugging Face cache, laid out and locked as the Hub's own client does it. Any thread may call
// it.
class HubCacheStore final : public ModelStore {
 public:
  HubCacheStore(const Path& cache, v1::Model model, HashCaches& hash_caches);

  Result<v1::LocalAsset> describe() override;
  Result<core::Files> select(const v1::Manifest& manifest) const override {
    return core::select_files(manifest, model_);
  }
  Result<FileState> check(const v1::Manifest& manifest, const v1::File& file, const ReadContext& progress) override;
  std::vector<Path> candidate_paths(const v1::Manifest& manifest, const v1::File& file) const override;
  StagingPaths staging(const v1::Manifest& manifest, const v1::File& file) const override;
  platform::Fd open_archived(const v1::File& file) const override;
  void begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& missing) override;
  Result<> install(const v1::Manifest& manifest, const v1::File& file) override;
  Result<> finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) override;

  // Returns models--ORG--NAME, relative to the tree.
  const Path& folder() const { return folder_; }
  core::Strings commits() const;
  // Builds a manifest from what the snapshot has, what earlier fetches needed, and what its index files name.
  v1::Manifest infer(const std::string& commit) const;
  // Checks the file as far as is possible without reading a large one.
  bool seems_whole(const v1::Manifest& manifest, const v1::File& file);

 private:
  Path in_snapshot(const std::string& commit, const std::string& path) const {
    return folder_ / "snapshots" / commit / path;
  }
  Path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  Path ref() const { return folder_ / "refs" / (model_.revision().empty() ? "main" : model_.revision()); }
  Result<v1::LocalAsset> describe_cached();
  void add_gaps(const std::string& commit, const core::Strings& unrecorded,
                std::map<std::string, v1::File>& files) const;
  void remember(const v1::Manifest& manifest, const core::Files& wanted);

  const v1::Model model_;
  const Path folder_;
  const Path archive_;  // Empty unless the node has archived the model.
};

}  // namespace sparkd::agent
