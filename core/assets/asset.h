#pragma once

#include <optional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::core {

inline constexpr size_t kMaxFiles = 20'000;  // Of one model.

// ORG/NAME, with :QUANTIZATION for a GGUF file.
std::optional<v1::Model> parse_repository(const std::string& text);
Result<> check_revision(const std::string& revision);
// All 40 digits.
bool is_commit(const std::string& text);
bool is_hash(const std::string& text);
// Relative, and never upward.
bool is_safe_path(const std::string& path);

// The folder that holds all of a model at `path`. A snapshot's files are links into the folder above, and a GGUF
// file's parts lie beside it.
std::string folder_around(const std::string& path);
// The `hub` folder above a snapshot at `path`, whose `blobs` all its repositories share. Else empty.
std::string cache_around(const std::string& path);
// A repository's folder in a cache.
inline std::string cache_folder_of(const std::string& repository) {
  return "models--" + replace_all(repository, "/", "--");
}

// The repositories and commits in the paths into a cache that the text holds.
Strings cached_names_in(const std::string& text);

// What a rank needs on its node.
v1::FetchRequest fetch_request_of(const v1::RankSpec& spec, const std::string& id);
// The repository, the path or the image's name.
std::string name_of(const v1::Asset& asset);

// "1.5 GB", in powers of ten.
std::string size_text(double bytes);
// "1.5 GB of 3.0 GB, 110 MB/s, 14 s left"
std::string figures_of(const v1::Transfer& transfer);
std::string describe(const v1::Transfer& transfer);
// "500MB" or "2G", in bytes a second. "none" is 0.
Result<uint64_t> parse_rate(const std::string& text);

}  // namespace sparkd::core
