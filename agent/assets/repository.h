#pragma once

#include "agent/assets/shelf.h"

namespace sparkd::agent {

inline constexpr size_t kLongestRef = 256;

// A repository in a Hugging Face cache, laid out and locked as the Hub's own client does it.
class Repository final : public Shelf {
 public:
  Repository(const Path& cache, v1::Model model, Ledgers& ledgers);

  Result<v1::Holding> describe() override;
  Result<core::Files> select(const v1::Manifest& manifest) const override {
    return core::select_files(manifest, model_);
  }
  Result<Verdict> check(const v1::Manifest& manifest, const v1::File& file, const Reading& reading) override;
  std::vector<Path> places(const v1::Manifest& manifest, const v1::File& file) const override;
  Landing landing(const v1::Manifest& manifest, const v1::File& file) const override;
  void begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& missing) override;
  Result<> land(const v1::Manifest& manifest, const v1::File& file) override;
  Result<> finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) override;

  // models--ORG--NAME, within the tree.
  const Path& folder() const { return folder_; }
  core::Strings commits() const;
  // What the snapshot has, what it was once found to need, and what its own files show to be missing.
  v1::Manifest infer(const std::string& commit) const;
  // As far as can be told without reading a large file.
  bool seems_whole(const v1::Manifest& manifest, const v1::File& file);

 private:
  Path in_snapshot(const std::string& commit, const std::string& path) const {
    return folder_ / "snapshots" / commit / path;
  }
  Path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  Path ref() const { return folder_ / "refs" / (model_.revision().empty() ? "main" : model_.revision()); }
  void add_gaps(const std::string& commit, const core::Strings& inputs, std::map<std::string, v1::File>& files) const;
  bool gives_cause_for_doubt(const v1::Manifest& manifest) const;
  void remember(const v1::Manifest& manifest, const core::Files& wanted);

  const v1::Model model_;
  const Path folder_;
};

}  // namespace sparkd::agent
