#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Reads the metadata at the start of a GGUF file. Pure; any thread.
namespace sparkd::core {

struct GgufHeader {
  std::map<std::string, std::string> texts;
  std::map<std::string, std::vector<uint64_t>> numbers;  // A whole number or a boolean, or one for each layer.
  bool whole = false;                                    // The bytes reached the end of the metadata.
  // These two are set if the bytes reached the end of the list of tensors too.
  std::map<uint64_t, std::string> tensors;  // Their names, by where their data begins.
  uint64_t bytes = 0;                       // Ahead of that data, but for padding.
};

// `bytes` may end anywhere. The result has the entries before that.
Result<GgufHeader> read_gguf_header(std::string_view bytes);

}  // namespace sparkd::core
