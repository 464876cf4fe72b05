#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/assets.pb.h"

// Selects the files of a repository that a model needs. Pure; any thread.
namespace sparkd::core {

using Files = std::vector<v1::File>;

bool is_weights(const std::string& path);
// Returns whether the file holds a model's own weights, unlike training state or a part that is of no use alone.
bool is_main_weights(const std::string& path);
// Returns whether the file is a document or a picture.
bool is_dispensable(const std::string& path);
// Returns whether a mod may have changed the file on purpose.
bool is_editable(const std::string& path, uint64_t size);

// Each of these marks a draft model in a GGUF file's name. Whole models have MTP in capitals.
inline constexpr std::array<std::string_view, 4> kDraftMarks{"mtp-", "eagle3-", "dflash-", "dspark-"};

// The first part of the wanted quantization, its projector and its draft model. Each is empty if there is none.
struct GgufChoice {
  std::string file;
  std::string projector;
  std::string draft;
};
GgufChoice choose_gguf(Strings paths, const v1::Model& model);

// Returns every part of the set that `path` belongs to, as in NAME-00002-of-00004.gguf, or else the path alone.
Strings parts_of(const std::string& path);

Result<Files> select_files(const v1::Manifest& manifest, const v1::Model& model);

// Returns whether the manifest has weights, and every part of each numbered set.
bool looks_complete(const v1::Manifest& manifest);

// Returns whether the manifest was inferred from weights that have no configuration, as an interrupted download leaves.
bool lacks_config(const v1::Manifest& manifest);

// Returns whether the wanted files are all known, and include weights.
bool is_enough(const v1::Manifest& manifest, const v1::Model& model);

}  // namespace sparkd::core
