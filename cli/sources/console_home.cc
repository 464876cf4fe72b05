#include "cli/sources/console_home.h"

#include "cli/output/terminal.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "core/model/protocol.h"

namespace sparkd::cli {
namespace {

size_t bytes_in(const platform::Tree& tree) {
  size_t bytes = 0;
  for (const auto& [path, entry] : tree) bytes += entry.content.size();
  return bytes;
}

Result<> copy_into(platform::Tree& home, const Path& place, const Path& folder) {
  constexpr size_t kMaxBytes = 64 * platform::kMiB;
  if (home.contains(place)) return {};  // One repository may hold several registries.
  platform::Tree tree = TRY(platform::read_tree(folder));
  if (bytes_in(home) + bytes_in(tree) > kMaxBytes || home.size() + tree.size() > platform::kMaxTreeEntries / 2)
    return fail("the copies would pass the limit of 64 MiB or 10,000 files");
  home[place].type = platform::TreeEntry::Type::kFolder;
  for (auto& [path, entry] : tree) home[place / path] = std::move(entry);
  return {};
}

}  // namespace

platform::Tree console_home() {
  platform::Tree home;
  const auto copied = [](const std::string& what, const Result<>& outcome) {
    if (!outcome) warn(fmt::format("the console will lack {}: {}", what, one_line(outcome.error())));
    return outcome.has_value();
  };
  // Without its mods, a recipe might get others of the same names.
  if (platform::is_folder("recipes") &&
      (!platform::is_folder("mods") ||
       copied("./recipes and ./mods", copy_into(home, Path(core::kCopiedFolder) / "mods", "mods"))))
    copied("./recipes", copy_into(home, Path(core::kCopiedFolder) / "recipes", "recipes"));
  Registries kept;
  const auto copy_registries = [&](const Registries& all) {
    for (Registry registry : all) {
      if (registry.url.empty()) continue;  // It comes with sparkd.
      registry.url = without_credentials(registry.url);
      if (copied("the registry " + registry.name,
                 copy_into(home, ".cache/sparkd" / relative_clone(registry.url), registry.root)))
        kept.push_back(registry);
    }
  };
  copied("your registries", load_registries().map(copy_registries));
  home[Path(".config/sparkd") / kRegistriesFile].content = list_text(kept);
  return home;
}

}  // namespace sparkd::cli
