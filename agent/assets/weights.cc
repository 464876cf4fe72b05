#include "agent/assets/weights.h"

#include <fcntl.h>

#include <fstream>

#include "agent/assets/cached_model.h"
#include "agent/host/host_stats.h"
#include "core/admission/missing_weights.h"
#include "core/admission/model_facts.h"
#include "core/derive/active_weights.h"
#include "core/model/question.h"
#include "core/text/sizes.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

// Returns the served model's folder or GGUF file, or nothing if the node lacks it.
Path place_of(const v1::RankSpec& spec, const Owner& owner) {
  if (!spec.required_paths().empty()) return owner.on_node(spec.required_paths(0));
  const auto served = std::ranges::find_if(spec.models(), &v1::Model::served);
  const Path cache = owner.model_cache_for(spec.sandbox());
  const std::optional<CachedModel> cached = served != spec.models().end() ? find_model(cache, *served) : std::nullopt;
  return !cached ? Path() : cache / (cached->file.empty() ? cached->snapshot : cached->file);
}

// Lists the weights in one format only, since a repository may have several.
std::vector<Path> weight_files(const Path& place) {
  const bool single = place.extension() == ".gguf";
  const Path folder = single ? place.parent_path() : place;
  const std::string name = place.filename();
  // A split file is named like NAME-00001-of-00003.gguf.
  const std::string stem = core::contains(name, "-00001-of-") ? name.substr(0, name.rfind("00001-of-")) : name;
  for (const auto& [prefix, suffix] :
       single ? std::vector<std::pair<std::string, std::string>>{{stem, ".gguf"}}
              : std::vector<std::pair<std::string, std::string>>{
                    {"model", ".safetensors"}, {"", ".safetensors"}, {"pytorch_model", ".bin"}}) {
    std::vector<Path> files;
    for (const std::string& file : platform::list_folder(folder)) {
      std::error_code broken;
      if (file.starts_with(prefix) && file.ends_with(suffix) && std::filesystem::is_regular_file(folder / file, broken))
        files.push_back(folder / file);
    }
    if (!files.empty()) return files;
  }
  return {};
}

void forget_weights(const v1::RankSpec& spec, const Owner& owner) {
  for (const Path& path : weight_files(place_of(spec, owner))) {
    const platform::Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  }
}

// The rank may see a file where the agent does not: through a mount, or through a link to a path of its own.
std::optional<uint64_t> size_for_rank(const v1::RankSpec& spec, const Path& file) {
  const auto supplies = [&](const v1::Mount& it) { return Path(it.target()).filename() == file.filename(); };
  if (std::ranges::any_of(spec.sandbox().mounts(), supplies)) return core::kUnknownSize;
  std::error_code error;
  if (const uintmax_t size = std::filesystem::file_size(file, error); !error) return size;
  const bool absent = error == std::errc::no_such_file_or_directory;
  return absent && !std::filesystem::read_symlink(file, error).is_absolute() ? std::nullopt
                                                                             : std::optional(core::kUnknownSize);
}

std::string first_bytes_of(const Path& file, size_t most) {
  std::error_code irregular;
  const uintmax_t size = std::filesystem::file_size(file, irregular);
  if (irregular) return "";
  std::string bytes(std::min<uintmax_t>(size, most), '\0');
  bytes.resize(std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

}  // namespace

v1::ModelFacts describe_model(const v1::RankSpec& spec, const Owner& owner) {
  const Path place = place_of(spec, owner);
  std::error_code absent;
  const bool described = !place.empty() && std::filesystem::is_regular_file(place / "config.json", absent);
  const std::string config = described ? platform::read_file(place / "config.json").value_or("") : "";
  v1::ModelFacts facts = core::read_model_config(config);
  // vLLM may take the length from one of these instead, and a mount may replace the configuration.
  for (const char* name : {"params.json", "sentence_bert_config.json"}) {
    if (described && platform::exists(place / name)) facts.clear_longest_context();
  }
  for (const v1::Mount& mount : spec.sandbox().mounts()) {
    if (mount.target().ends_with("/config.json")) facts.clear_longest_context();
  }
  uint64_t bytes = 0;
  for (const Path& file : weight_files(place)) {
    const uintmax_t size = std::filesystem::file_size(file, absent);
    if (absent) continue;
    bytes += size;
    if (file.extension() == ".safetensors" && size > facts.largest_safetensors_bytes())
      facts.set_largest_safetensors_bytes(size);
  }
  facts.set_weight_bytes(core::is_float32(config) ? bytes / 2 : bytes);
  return facts;
}

v1::WeightFacts describe_weights(const v1::RankSpec& spec, const Owner& owner) {
  constexpr size_t kMaxConfigBytes = 16 * core::kMiB;
  const Path place = place_of(spec, owner);
  if (place.empty()) return {};
  std::vector<core::WeightFile> files;
  std::vector<Path> paths = weight_files(place);
  // Quantized models often keep the layers that draft tokens apart.
  if (!core::has(paths, place / "mtp.safetensors")) paths.push_back(place / "mtp.safetensors");
  for (const Path& file : paths) {
    std::error_code absent;
    const uintmax_t size = std::filesystem::file_size(file, absent);
    if (!absent) files.push_back({file.filename(), size, std::bind_front(first_bytes_of, file)});
  }
  return core::describe_weight_files(files, first_bytes_of(place / "config.json", kMaxConfigBytes),
                                     first_bytes_of(place / "hf_quant_config.json", kMaxConfigBytes));
}

void add_missing_weights(const v1::RankSpec& spec, const Owner& owner, v1::ModelFacts& facts) {
  constexpr int kMaxFaults = 200;
  const Path place = core::find_need(spec.question().needs(), core::kWeightsNeed) ? place_of(spec, owner) : Path();
  if (!platform::exists(place)) return;
  const bool is_file = !platform::is_folder(place);
  const Path root = is_file ? place.parent_path() : place;
  const core::ModelFolder folder{
      platform::list_folder(root), [&](const std::string& name) { return size_for_rank(spec, root / name); },
      [&](const std::string& name, size_t bytes) { return first_bytes_of(root / name, bytes); }};
  for (const std::string& fault :
       is_file ? core::find_missing_parts(folder, place.filename()) : core::find_missing_weights(folder)) {
    if (facts.faults_size() < kMaxFaults) facts.add_faults(fault);
  }
}

void free_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot) {
  if (!spec.frees_page_cache()) return;
  forget_weights(spec, owner);
  if (read_memory(sysroot).memory_cached_bytes() < 2 * core::kGiB) return;
  const platform::Fd control(::open((sysroot / "proc/sys/vm/drop_caches").c_str(), O_WRONLY | O_CLOEXEC));
  (void)platform::write_all(control.get(), "1");
}

void trim_page_cache(const v1::RankSpec& spec, const Owner& owner, const Path& sysroot) {
  // A drive can fill this much between two samples.
  constexpr uint64_t kLowMemory = 24 * core::kGiB;
  if (spec.frees_page_cache() && read_memory(sysroot).memory_free_bytes() < kLowMemory) forget_weights(spec, owner);
}

}  // namespace sparkd::agent
