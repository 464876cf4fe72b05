#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

// Tuned MoE configurations. A file of vLLM's is known by its name, and one of SGLang's as configs/triton_X_Y_Z/NAME.
// So each is at its place under the folder that its engine is given.
namespace sparkd::core {

inline constexpr size_t kMaxTunedFileBytes = size_t{1} << 20U;

struct TunedFile {
  std::string name;
  std::string content;
};

inline bool is_for_sglang(std::string_view name) {
  return name.starts_with("configs/");
}
// What the file at this path is known by.
std::string tuned_name_of(const std::string& path);

// Refuses a file that its engine would never look up, or would crash on minutes into a start.
Result<> check_tuned_file(const std::string& name, std::string_view content);

// A file of vLLM's, as SGLang wants it. `triton_version` may be empty where the file names one.
Result<TunedFile> for_sglang(const TunedFile& file, std::string triton_version);

}  // namespace sparkd::core
