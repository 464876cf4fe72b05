#pragma once

#include "cli/sources/bundle.h"

// Finds what an image is built from, and turns it into a job. Reads files, and may run git; main thread only.
namespace sparkd::cli {

struct BuildSpec {
  std::string source;  // A folder, a Dockerfile, a git URL or a recipe.
  std::string image;   // Empty for the recipe's.
  std::string dockerfile;
  core::Strings build_arguments;  // NAME=VALUE
  core::Strings words;            // For the script, or for `docker build`.
  std::optional<uint32_t> parallelism;
  bool trust = false;
};

struct LoadedBuild {
  v1::JobRequest request;
  std::map<std::string, std::string> blobs;  // By digest.
};

// Asks about a source that the user has not trusted. With `recipe`, that is the source, and has been consented to.
Result<LoadedBuild> load_build(const BuildSpec& spec, const LoadedBundle* recipe = nullptr);

}  // namespace sparkd::cli
