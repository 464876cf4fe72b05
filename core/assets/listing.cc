#include "core/assets/listing.h"

#include <set>

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/assets/asset.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::json;

const Json& member(const Json& object, const char* key) {
  static const Json nothing;
  return object.is_object() && object.contains(key) ? object[key] : nothing;
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<v1::File> file_of(const std::string& path, const Json& size, const Json& large_hash,
                                const Json& git_hash) {
  constexpr uint64_t kMaxFileBytes = uint64_t{1} << 44U;
  v1::File file;
  file.set_path(path);
  file.set_hash(text_of(large_hash.is_null() ? git_hash : large_hash));
  if (!is_safe_path(path) || !is_hash(file.hash()) || !size.is_number_unsigned() || size > kMaxFileBytes)
    return std::nullopt;
  file.set_size(size.get<uint64_t>());
  return file;
}

Failure garbled() {
  return unavailable("the reply is not one of the Hub's", "check HF_ENDPOINT, and any proxy");
}

}  // namespace

Result<std::string> read_commit(const std::string& json) {
  std::string commit = text_of(member(Json::parse(json, nullptr, false), "sha"));
  if (!is_commit(commit)) return garbled();
  return commit;
}

Result<> add_tree_page(const std::string& json, v1::Manifest& manifest) {
  const Json page = Json::parse(json, nullptr, false);
  if (!page.is_array()) return garbled();
  for (const Json& entry : page) {
    if (text_of(member(entry, "type")) != "file") continue;
    const std::string path = text_of(member(entry, "path"));
    const Json& large = member(entry, "lfs");
    const auto file = file_of(path, member(member(large, "size").is_null() ? entry : large, "size"),
                              member(large, "oid"), member(entry, "oid"));
    if (!file && is_safe_path(path) && contains(text_of(member(large, "oid")), "*"))
      return fail("the Hub hides the model's hashes, as it does for a gated one",
                  "accept its terms on the Hub, and run `sparkd secret set HF_TOKEN`");
    if (!file)
      return fail(fmt::format("the Hub lists the file `{:.200}`, whose {}", printable(path),
                              is_safe_path(path) ? "hash or size is not valid" : "name is not safe to write"),
                  "nothing was written; check HF_ENDPOINT, or choose another revision");
    if (static_cast<size_t>(manifest.files_size()) == kMaxFiles)
      return fail(fmt::format("the repository has more than the limit of {} files", kMaxFiles),
                  "download it on each node yourself, and pass --no-fetch");
    *manifest.add_files() = *file;
  }
  return {};
}

Files read_cached_tree(const std::string& json) {
  const Json tree = Json::parse(json, nullptr, false);
  Files files;
  if (member(tree, "format_version") != 1) return files;
  for (const auto& [path, entry] : member(tree, "files").items()) {
    if (auto file = file_of(path, member(entry, "size"), member(entry, "lfs_sha256"), member(entry, "blob_id")))
      files.push_back(*std::move(file));
  }
  return files;
}

// An index has a line for each of up to 300,000 tensors, and parsing it whole would take 100 MB.
Strings read_shard_index(const std::string& json) {
  static const RE2 entry(R"re(:\s*"([^"\\]+\.(?:safetensors|bin))")re", RE2::Latin1);
  std::set<std::string> shards;
  re2::StringPiece rest(json);
  for (std::string name; shards.size() < kMaxFiles && RE2::FindAndConsume(&rest, entry, &name);) {
    if (!shards.contains(name) && is_safe_path(name)) shards.insert(name);
  }
  return {shards.begin(), shards.end()};
}

std::string next_page(const std::string& header) {
  static const RE2 next(R"(<([^>\s]*)>[^,<]*;\s*rel="?next\b)");
  std::string url;
  RE2::PartialMatch(header, next, &url);
  return url;
}

uint32_t seconds_to_wait(const std::string& rate_limit, const std::string& retry_after) {
  constexpr int64_t kMaxSeconds = 600;
  static const RE2 reset(R"(;\s*r=0\s*;\s*t=(\d+))");  // Every reply has this header, so only r=0 counts.
  std::string seconds(trim(retry_after));
  RE2::PartialMatch(rate_limit, reset, &seconds);
  return static_cast<uint32_t>(std::clamp<int64_t>(to_integer(seconds).value_or(0), 0, kMaxSeconds));
}

}  // namespace sparkd::core
