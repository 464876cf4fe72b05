#include "core/assets/choice.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace sparkd::core {

std::optional<v1::Holding> choose_snapshot(Holders holders) {
  std::erase_if(holders, [](const Holder& it) { return !it.holding.has_manifest(); });
  if (holders.empty()) return std::nullopt;
  std::ranges::sort(holders, {}, [](const Holder& it) {
    return std::tuple(!it.holding.whole(), -it.holding.dated_unix_ms(), it.name);
  });
  v1::Holding chosen = holders.front().holding;
  std::erase_if(holders,
                [&](const Holder& it) { return it.holding.manifest().commit() != chosen.manifest().commit(); });
  std::ranges::stable_partition(holders, [](const Holder& it) { return !it.holding.manifest().inferred(); });

  v1::Manifest& merged = *chosen.mutable_manifest();
  merged.set_inferred(holders.front().holding.manifest().inferred());
  std::map<std::string, v1::File> files;
  for (const Holder& holder : holders) {
    const bool may_add = merged.inferred() || &holder == &holders.front();
    for (const v1::File& file : holder.holding.manifest().files()) {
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

std::optional<Holder> choose_folder(Holders holders) {
  std::erase_if(holders, [](const Holder& it) { return it.holding.manifest().files().empty(); });
  if (holders.empty()) return std::nullopt;
  return std::ranges::min(holders, {}, [](const Holder& it) {
    return std::tuple(!it.holding.whole(), it.holding.copy(), !it.head, it.name);
  });
}

std::optional<v1::ImagePin> choose_image(Holders holders) {
  std::erase_if(holders, [](const Holder& it) { return !it.holding.has_image(); });
  if (holders.empty()) return std::nullopt;
  const auto order = [](const Holder& it) {
    return std::tuple(!it.head, -it.holding.dated_unix_ms(), it.holding.image().identity(), it.name);
  };
  return std::ranges::min(holders, {}, order).holding.image();
}

}  // namespace sparkd::core
