#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

// Validates and converts tuned MoE files. A file's name is its path in the folder that the engine is given: NAME for
// vLLM, and configs/triton_X_Y_Z/NAME for SGLang. Pure; any thread.
namespace sparkd::core {

inline constexpr size_t kMaxTunedFileBytes = size_t{1} << 20U;

struct TunedFile {
  std::string name;
  std::string content;
};

inline bool is_for_sglang(std::string_view name) {
  return name.starts_with("configs/");
}
// Returns the name under which the file at this path is stored.
std::string tuned_name_of(const std::string& path);

// Refuses a file that its engine would never look up, or would crash on minutes into a start.
Result<> check_tuned_file(const std::string& name, std::string_view content);

// Converts a file of vLLM's to SGLang's layout. `triton_version` may be empty if the file names one.
Result<TunedFile> for_sglang(const TunedFile& file, std::string triton_version);

}  // namespace sparkd::core
