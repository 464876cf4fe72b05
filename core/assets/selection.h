#pragma once

#include <string>
#include <vector>

#include <array>
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/assets.pb.h"

// Which of a repository's files a model needs.
namespace sparkd::core {

using Files = std::vector<v1::File>;

bool is_weights(const std::string& path);
// Not the odd state of a training run, nor a part that is of no use alone.
bool is_main_weights(const std::string& path);
// Documents and pictures.
bool is_dispensable(const std::string& path);
// A file that a mod may have changed on purpose.
bool is_editable(const std::string& path, uint64_t size);

// In a GGUF file's name, each marks a draft for speculation. Whole models have MTP in capitals.
inline constexpr std::array<std::string_view, 4> kDraftMarks{"mtp-", "eagle3-", "dflash-", "dspark-"};

// The first part of the wanted quantisation, its projector and its draft. Each is empty where there is none.
struct GgufChoice {
  std::string file;
  std::string projector;
  std::string draft;
};
GgufChoice choose_gguf(Strings paths, const v1::Model& model);

// Every part of the set that `path` is one of, as in NAME-00002-of-00004.gguf. Otherwise the path alone.
Strings parts_of(const std::string& path);

Result<Files> select_files(const v1::Manifest& manifest, const v1::Model& model);

// Whether there are weights, and every part of each numbered set.
bool looks_complete(const v1::Manifest& manifest);

// Whether the wanted files are all known, and there are weights among them.
bool is_enough(const v1::Manifest& manifest, const v1::Model& model);

}  // namespace sparkd::core
