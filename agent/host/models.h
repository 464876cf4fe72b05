#pragma once

#include <optional>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// Paths are relative to the cache's folder.
struct CachedModel {
  std::string commit;
  Path snapshot;
  Path file;       // For a GGUF model.
  Path projector;  // These two if it has one.
  Path draft;
};

// In a Hugging Face cache. A served model counts only if its weights are there.
std::optional<CachedModel> find_model(const Path& cache, const v1::Model& model);

// The command that would put the model there.
std::string download_command(const v1::Model& model);

}  // namespace sparkd::agent
