#include "core/assets/choice.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace sparkd::core {

std::optional<v1::LocalAsset> choose_snapshot(AssetCopies copies) {
  std::erase_if(copies, [](const AssetCopy& it) { return !it.local.has_manifest(); });
  if (copies.empty()) return std::nullopt;
  std::ranges::sort(copies, {}, [](const AssetCopy& it) {
    return std::tuple(!it.local.whole(), -it.local.dated_unix_ms(), it.name);
  });
  v1::LocalAsset chosen = copies.front().local;
  std::erase_if(copies,
                [&](const AssetCopy& it) { return it.local.manifest().commit() != chosen.manifest().commit(); });
  std::ranges::stable_partition(copies, [](const AssetCopy& it) { return !it.local.manifest().inferred(); });

  v1::Manifest& merged = *chosen.mutable_manifest();
  merged.set_inferred(copies.front().local.manifest().inferred());
  std::map<std::string, v1::File> files;
  for (const AssetCopy& copy : copies) {
    const bool may_add = merged.inferred() || &copy == &copies.front();
    for (const v1::File& file : copy.local.manifest().files()) {
      if (!may_add && !files.contains(file.path())) continue;
      v1::File& known = files.try_emplace(file.path(), file).first->second;
      const bool better =
          file.loose() ? !known.loose() ? known.hash().empty() : known.hash().empty() && file.size() == known.size()
                       : !file.hash().empty() && (known.loose() || known.hash().empty());
      if (better) known = file;
      if (known.edited_hash().empty()) {
        known.set_edited_hash(file.edited_hash());
        known.set_edited_size(file.edited_size());
      }
    }
  }
  merged.clear_files();
  for (auto& [path, file] : files) *merged.add_files() = std::move(file);
  return chosen;
}

std::optional<AssetCopy> choose_folder(AssetCopies copies) {
  std::erase_if(copies, [](const AssetCopy& it) { return it.local.manifest().files().empty(); });
  if (copies.empty()) return std::nullopt;
  return std::ranges::min(copies, {}, [](const AssetCopy& it) {
    return std::tuple(!it.local.whole(), it.local.copy(), !it.head, it.name);
  });
}

std::optional<v1::ImagePin> choose_image(AssetCopies copies) {
  std::erase_if(copies, [](const AssetCopy& it) { return !it.local.has_image(); });
  if (copies.empty()) return std::nullopt;
  const auto order = [](const AssetCopy& it) {
    return std::tuple(!it.head, -it.local.dated_unix_ms(), it.local.image().identity(), it.name);
  };
  v1::LocalAsset chosen = std::ranges::min(copies, {}, order).local;
  // A build on another node must not lose to the image that it was to replace. Docker notes no time for the name of an
  // image that it has pulled or loaded.
  for (const AssetCopy& it : copies) {
    if (it.local.built() && it.local.named_unix_ms() > std::max(chosen.named_unix_ms(), chosen.dated_unix_ms()))
      chosen = it.local;
  }
  return chosen.image();
}

}  // namespace sparkd::core
