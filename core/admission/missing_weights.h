#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/text/text.h"

// Finds the files of a model's weights that an engine would fail on. Pure; any thread.
namespace sparkd::core {

struct ModelFolder {
  Strings names;
  // Returns nothing if there is surely no such file, and kUnknownSize if that cannot be told.
  std::function<std::optional<uint64_t>(const std::string& name)> size_of;
  // Returns up to so many of the file's first bytes.
  std::function<std::string(const std::string& name, size_t bytes)> read;
};
inline constexpr uint64_t kUnknownSize = UINT64_MAX;

// Each result is like "NAME is missing". There is none if the folder has one whole set of weights, or only weights of
// an unknown layout.
Strings find_missing_weights(const ModelFolder& folder);
// The same for one file, with the other parts if it is split.
Strings find_missing_parts(const ModelFolder& folder, const std::string& name);

}  // namespace sparkd::core
