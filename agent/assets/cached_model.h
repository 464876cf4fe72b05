#pragma once

#include <optional>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

// Finds a rank's model in a Hugging Face cache. Any thread may call these.
namespace sparkd::agent {

// The paths of a model, relative to the cache's folder.
struct CachedModel {
  std::string commit;
  Path snapshot;
  Path file;  // Only a GGUF model has these three.
  Path projector;
  Path draft;
};

// Looks the model up. A served model is found only if its weights are there.
std::optional<CachedModel> find_model(const Path& cache, const v1::Model& model);

// Returns the shell command that would download the model.
std::string download_command(const v1::Model& model);

}  // namespace sparkd::agent
