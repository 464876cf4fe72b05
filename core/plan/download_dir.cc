#include "core/plan/download_dir.h"

#include <re2/re2.h>

#include "core/assets/asset.h"
#include "core/engine/engine.h"

namespace sparkd::core {

void settle_download_dir(LaunchBuilder& builder) {
  static const RE2 cache(
      R"((?:(?:/root|~|\$HOME|\$\{HOME\})/\.cache/huggingface|/cache/huggingface|\$HF_HOME|\$\{HF_HOME\})(/hub)?/*)");
  const Flag flag{"--download-dir", "--dow[nload-dir]"};
  const std::optional<Word> folder = builder.command.value(flag);
  if (!folder || !builder.command.recognised() || !parse_repository(builder.launch.model())) return;
  std::string hub;
  const bool in_cache = RE2::FullMatch(folder->value, cache, &hub) && !builder.env.contains("HF_HOME");
  // A folder of the owner's own in the cache's place already has the model where the flag has put it.
  const bool own_folder = std::ranges::any_of(builder.launch.sandbox().mounts(), [](const v1::Mount& it) {
    return RE2::FullMatch(it.target(), cache) && !contains(it.source(), "/.cache/huggingface");
  });
  if (!in_cache || (own_folder && hub.empty())) {
    builder.warnings.push_back(fmt::format(
        "with --download-dir {}, the engine downloads the model itself, on every node; without the flag, sparkd "
        "downloads it once and copies it",
        folder->value));
    return;
  }
  builder.command.remove(flag);
  if (hub.empty())
    builder.warnings.emplace_back("--download-dir is left out, so that the engine finds the model in the node's cache");
}

}  // namespace sparkd::core
