#include "core/model/tuned.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::json;

constexpr const char* kRemedy = "use the file as its tuner wrote it";

Result<> check_entry(const std::string& batch, const Json& entry) {
  if (to_integer(batch).value_or(0) < 1) {
    return bad_input(fmt::format("the key `{}` is not a batch size, and the engine would crash on it", batch),
                     "remove it: apart from triton_version, every key must be a whole number");
  }
  for (const char* field : {"BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M"}) {
    if (!entry.is_object() || !entry.contains(field) || !entry[field].is_number_unsigned() || entry[field] == 0) {
      return bad_input(fmt::format("batch size {} has no positive whole {}", batch, field), kRemedy);
    }
  }
  return {};
}

Result<> check_content(std::string_view content, bool sglang) {
  constexpr int kMaxDepth = 8;
  if (content.size() > kMaxTunedFileBytes) return bad_input("the file is larger than the limit of 1 MiB", kRemedy);
  if (content.starts_with("\xef\xbb\xbf")) {
    return bad_input("the file starts with a byte order mark, which the engine cannot read", "save it as plain UTF-8");
  }
  Json root;
  try {
    root = Json::parse(content, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > kMaxDepth) throw std::length_error("it is nested too deeply");
      return true;
    });
  } catch (const std::exception& error) {
    const std::string_view what = error.what();
    return bad_input(fmt::format("bad JSON: {}", trim(what.substr(what.find(']') + 1))), kRemedy);
  }
  if (sglang && root.contains("triton_version"))
    return bad_input("SGLang would crash on the key `triton_version`", "remove it");
  if (root.is_object()) root.erase("triton_version");
  if (!root.is_object() || root.empty()) return bad_input("the file holds no configuration", kRemedy);
  for (const auto& [batch, entry] : root.items()) TRY(check_entry(batch, entry));
  return {};
}

}  // namespace

std::string tuned_name_of(const std::string& path) {
  static const RE2 folder(R"(triton_\d+(_\w+)+)");
  const Strings parts = split(path, '/');
  if (parts.size() < 2 || !RE2::FullMatch(parts[parts.size() - 2], folder)) return parts.back();
  return fmt::format("configs/{}/{}", parts[parts.size() - 2], parts.back());
}

Result<> check_tuned_file(const std::string& name, std::string_view content) {
  static const RE2 of_vllm(R"(E=\d+,N=\d+,device_name=[\w.()+-]+(,dtype=\w+)?(,block_shape=\[\d+,\d+\])?\.json)");
  static const RE2 of_sglang(R"(configs/triton_\d+(_\w+)+/E=\d+,N=\d+,device_name=[\w.()+-]+(,dtype=\w+)?)"
                             R"((,block_shape=\[\d+, \d+\])?(,per_channel_quant=True)?(_down)?\.json)");
  constexpr size_t kMaxFileNameLength = 255;
  const bool sglang = is_for_sglang(name);
  if (name.size() > kMaxFileNameLength || !RE2::FullMatch(name, sglang ? of_sglang : of_vllm)) {
    return bad_input(
        fmt::format("{} would never look for a file of this name", sglang ? "SGLang" : "vLLM"),
        sglang ? "use the name in SGLang's log, which has a blank in `block_shape=[128, 128]`"
               : "use the name in vLLM's log, such as E=256,N=512,device_name=NVIDIA_GB10,dtype=fp8_w8a8.json;"
                 " keep a file for SGLang in its folder, such as triton_3_6_0",
        name);
  }
  return at(name, check_content(content, sglang));
}

Result<TunedFile> for_sglang(const TunedFile& file, std::string triton_version) {
  static const RE2 version(R"(\d+(\.\w+)+)");
  static const RE2 size(R"(,N=(\d+),)");
  static const RE2 block(R"(\[(\d+),(\d+)\])");
  TRY(check_tuned_file(file.name, file.content));
  Json root = Json::parse(file.content);
  if (triton_version.empty() && root["triton_version"].is_string()) triton_version = root["triton_version"];
  triton_version = triton_version.substr(0, triton_version.find('+'));
  if (!RE2::FullMatch(triton_version, version))
    return bad_input("SGLang's layout needs the version of Triton", "give it like --triton 3.6.0", file.name);
  root.erase("triton_version");
  for (Json& entry : root) entry.erase("SPLIT_K");  // Only vLLM's kernel has it.
  std::string name = file.name;
  RE2::Replace(&name, block, R"([\1, \2])");
  // SGLang counts bytes, each of which holds two weights.
  if (uint64_t weights = 0; contains(name, "dtype=int4_w4a16") && RE2::PartialMatch(name, size, &weights))
    RE2::Replace(&name, size, fmt::format(",N={},", weights / 2));
  return TunedFile{fmt::format("configs/triton_{}/{}", replace_all(triton_version, ".", "_"), name),
                   root.dump(4, ' ', false, Json::error_handler_t::replace) + "\n"};
}

}  // namespace sparkd::core
