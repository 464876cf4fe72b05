#include "core/admission/missing_weights.h"

#include <set>

#include <re2/re2.h>

#include "core/assets/asset.h"
#include "core/assets/selection.h"

namespace sparkd::core {
namespace {

constexpr size_t kMaxListBytes = size_t{64} << 20U;  // Of an index, and of a file's header.

// A safetensors file has the length of its header, the header, and then the data at the offsets that this gives.
bool is_cut_short(const ModelFolder& folder, const std::string& name, const std::string& start, uint64_t size) {
  constexpr size_t kLengthBytes = 8;
  if (!name.ends_with(".safetensors") || start.size() < kLengthBytes + 2 || start.substr(kLengthBytes, 2) != "{\"")
    return false;
  uint64_t length = 0;
  for (size_t at = kLengthBytes; at > 0; --at) length = (length << 8U) | static_cast<unsigned char>(start[at - 1]);
  if (length > kMaxListBytes) return false;
  if (size < kLengthBytes + length) return true;
  static const RE2 offsets(R"("data_offsets"\s*:\s*\[\s*\d+\s*,\s*(\d{1,18})\s*\])", RE2::Latin1);
  const std::string header = folder.read(name, kLengthBytes + length);
  re2::StringPiece rest(header);
  for (uint64_t end = 0; RE2::FindAndConsume(&rest, offsets, &end);) {
    if (end > size - kLengthBytes - length) return true;
  }
  return false;
}

Strings faults_in(const ModelFolder& folder, const Strings& names) {
  constexpr std::string_view kPointer = "version https://git-lfs";
  Strings faults;
  for (const std::string& name : names) {
    const std::optional<uint64_t> size = folder.size_of(name);
    const std::string start = size && size != kUnknownSize ? folder.read(name, kPointer.size()) : "";
    if (!size) {
      faults.push_back(name + " is missing");
    } else if (start == kPointer) {
      faults.push_back(name + " is only a Git LFS pointer");
    } else if (is_cut_short(folder, name, start, *size)) {
      faults.push_back(name + " is cut short");
    }
  }
  return faults;
}

// Owners delete the files of parts that they do not use, and some versions of the engines do without those.
Strings needed_shards(const std::string& index) {
  static const RE2 entry(R"re("([^"]+)"\s*:\s*"([^"\\]+\.(?:safetensors|bin))")re", RE2::Latin1);
  static const RE2 unused("mtp|nextn|vision|visual|audio", RE2::Latin1);
  std::set<std::string> shards;
  re2::StringPiece rest(index);
  for (std::string tensor, shard; RE2::FindAndConsume(&rest, entry, &tensor, &shard) && shards.size() < kMaxFiles;) {
    if (!shards.contains(shard) && is_safe_path(shard) && !RE2::PartialMatch(tensor, unused)) shards.insert(shard);
  }
  return {shards.begin(), shards.end()};
}

// Returns each set of files that an engine may load by itself, in the order in which engines prefer them.
std::vector<Strings> sets_of_weights(const ModelFolder& folder) {
  std::vector<Strings> sets;
  for (const std::string whole : {"model.safetensors", "consolidated.safetensors", "pytorch_model.bin"}) {
    const std::string stem = split(whole, '.').front();
    if (has(folder.names, whole + ".index.json"))
      sets.push_back(needed_shards(folder.read(whole + ".index.json", kMaxListBytes)));
    if (has(folder.names, whole)) sets.push_back({whole});
    // Some models count their shards from 0, and their names then do not say how many there are.
    const auto counts_from_zero = [&](const std::string& it) { return it.starts_with(stem + "-00000-"); };
    if (std::ranges::any_of(folder.names, counts_from_zero)) continue;
    std::set<std::string> seen;
    for (const std::string& name : folder.names) {
      if (!name.starts_with(stem + "-") || !name.ends_with(whole.substr(stem.size())) || seen.contains(name)) continue;
      const Strings parts = parts_of(name);
      if (parts.front() == name && !contains(name, "-00001-of-")) continue;
      seen.insert(parts.begin(), parts.end());
      sets.push_back(parts);
    }
  }
  return sets;
}

}  // namespace

Strings find_missing_weights(const ModelFolder& folder) {
  const bool has_weights = std::ranges::any_of(folder.names, is_main_weights);
  Strings first;
  for (const Strings& set : sets_of_weights(folder)) {
    // A quantised model often comes with the index of its original.
    if (set.empty() || (has_weights && std::ranges::none_of(
                                           set, [&](const std::string& it) { return folder.size_of(it).has_value(); })))
      continue;
    Strings faults = faults_in(folder, set);
    if (faults.empty()) return {};
    if (first.empty()) first = std::move(faults);
  }
  return first;
}

Strings find_missing_parts(const ModelFolder& folder, const std::string& name) {
  return faults_in(folder, parts_of(name));
}

}  // namespace sparkd::core
