#pragma once

#include <optional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/assets.pb.h"

// Names, paths and progress text of assets: the models, folders and images that a rank needs on its node. Pure; any
// thread.
namespace sparkd::core {

inline constexpr size_t kMaxFiles = 20'000;  // The limit for one model.

// Parses ORG/NAME, which may end in :QUANTIZATION for a GGUF file.
std::optional<v1::Model> parse_repository(const std::string& text);
Result<> check_revision(const std::string& revision);
// Returns whether the text is a whole commit hash, with all 40 digits.
bool is_commit(const std::string& text);
bool is_hash(const std::string& text);
// Returns whether the path is relative and stays inside its folder.
bool is_safe_path(const std::string& path);

// The folder that holds all of a model at `path`. A snapshot's files are links into the folder above, and a GGUF
// file's parts lie beside it.
std::string folder_around(const std::string& path);
// Returns the `hub` folder above the snapshot at `path`, whose `blobs` all repositories share. Empty for any other
// path.
std::string cache_around(const std::string& path);
// Returns the name of a repository's folder in a Hugging Face cache.
inline std::string cache_folder_of(const std::string& repository) {
  return "models--" + replace_all(repository, "/", "--");
}

// Returns the repositories and commits that are named by any cache paths in the text.
Strings cached_names_in(const std::string& text);

// Lists the assets that a rank needs on its node.
v1::FetchRequest fetch_request_of(const v1::RankSpec& spec, const std::string& id);
// Returns the asset's repository, path or image name.
std::string name_of(const v1::Asset& asset);

// Formats a size in powers of ten, such as "1.5 GB".
std::string size_text(double bytes);
// Formats progress, such as "1.5 GB of 3.0 GB, 110 MB/s, 14 s left".
std::string figures_of(const v1::Transfer& transfer);
std::string describe(const v1::Transfer& transfer);
// Parses "500MB" or "2G" as bytes a second. "none" is 0.
Result<uint64_t> parse_rate(const std::string& text);

inline bool builds_image(const v1::RankSpec& spec) {
  return spec.has_new_image() && !spec.new_image().baked();
}

}  // namespace sparkd::core
