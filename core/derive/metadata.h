#pragma once

#include <functional>
#include <string>

#include "core/assets/selection.h"
#include "core/derive/parsers.h"
#include "core/derive/shape.h"

// Works out what a model is from its list of files and its few small ones. The caller does the reading; any thread.
namespace sparkd::core {

inline constexpr uint64_t kMaxMetadataBytes = uint64_t{16} << 20U;  // Of one file, or the start of one.

// A repository or a folder.
struct ModelFiles {
  std::string name;  // For messages.
  v1::Manifest manifest;
  std::function<Result<std::string>(const std::string& path, uint64_t most_bytes)> read;
  std::string chat_template;  // Set if the Hub has taken it from a GGUF file.
  std::string quantized_from;
};

struct ModelMetadata {
  ModelShape shape;
  Parsers parsers;
  uint64_t weight_bytes = 0;  // As they are in memory.
  std::string gguf_file;      // Empty unless the model is a GGUF file.
  std::string projector;      // The GGUF file for vision, if there is one.
  bool reranks = false;
  bool pools = false;  // It gives embeddings or scores, and no text.
  bool chats = false;
};

// Returns the size of the weights that would be fetched for `wanted`, which is 0 if there are none.
uint64_t weights_on_disk(const v1::Manifest& manifest, const v1::Model& wanted);

// Leaves out every file but that GGUF file's parts, and the projectors.
v1::Manifest only_gguf(const v1::Manifest& manifest, const std::string& file);

// Returns each quantization among the GGUF files, such as Q4_K_M.
Strings gguf_quantizations(const v1::Manifest& manifest);

// `wanted` chooses among GGUF files.
Result<ModelMetadata> read_metadata(const ModelFiles& files, const v1::Model& wanted);

// Fails if a file of the weights is missing.
Result<> check_whole(const ModelFiles& files, const ModelMetadata& model);

}  // namespace sparkd::core
