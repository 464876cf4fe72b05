#include "core/tuned.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::json;

constexpr const char* kRemedy = "use the file as vLLM's benchmark_moe.py wrote it";

Result<> check_entry(const std::string& batch, const Json& entry) {
  if (to_integer(batch).value_or(0) < 1) {
    return bad_input(fmt::format("the key `{}` is not a batch size, and vLLM would crash on it", batch),
                     "remove it: apart from triton_version, every key must be a whole number");
  }
  for (const char* field : {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M"}) {
    if (!entry.is_object() || !entry.contains(field) || !entry[field].is_number_unsigned() || entry[field] == 0) {
      return bad_input(fmt::format("batch size {} has no positive whole {}", batch, field), kRemedy);
    }
  }
  return {};
}

Result<> check_content(std::string_view content) {
  constexpr int kDeepest = 8;
  if (content.size() > kLargestTunedFile) return bad_input("the file is larger than the limit of 1 MiB", kRemedy);
  if (content.starts_with("\xef\xbb\xbf")) {
    return bad_input("the file starts with a byte order mark, which vLLM cannot read", "save it as plain UTF-8");
  }
  Json root;
  try {
    root = Json::parse(content, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > kDeepest) throw std::length_error("it is nested too deeply");
      return true;
    });
  } catch (const std::exception& error) {
    const std::string_view what = error.what();
    return bad_input(fmt::format("bad JSON: {}", trim(what.substr(what.find(']') + 1))), kRemedy);
  }
  if (root.is_object()) root.erase("triton_version");
  if (!root.is_object() || root.empty()) return bad_input("the file holds no configuration", kRemedy);
  for (const auto& [batch, entry] : root.items()) TRY(check_entry(batch, entry));
  return {};
}

}  // namespace

Result<> check_tuned_file(const std::string& name, std::string_view content) {
  static const RE2 pattern(R"(E=\d+,N=\d+,device_name=[\w.()+-]+(,dtype=\w+)?(,block_shape=\[\d+,\d+\])?\.json)");
  constexpr size_t kLongestFileName = 255;
  if (name.size() > kLongestFileName || !RE2::FullMatch(name, pattern)) {
    return bad_input("vLLM would never look for a file of this name",
                     "use the name in vLLM's log, such as E=256,N=512,device_name=NVIDIA_GB10,dtype=fp8_w8a8.json",
                     name);
  }
  return at(name, check_content(content));
}

}  // namespace sparkd::core
