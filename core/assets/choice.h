#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sparkd/v1/assets.pb.h"

// Chooses the version that all nodes get when they hold different versions of one asset. Every node gets the same
// answer, and copying the chosen version does not change it. Pure; any thread.
namespace sparkd::core {

struct AssetCopy {
  std::string id;
  std::string name;
  bool head = false;
  v1::LocalAsset local;
};
using AssetCopies = std::vector<AssetCopy>;

// Prefers a whole copy, so that nothing is downloaded, and then the copy that followed the branch last. The result's
// manifest has all that any node knows of that commit.
std::optional<v1::LocalAsset> choose_snapshot(AssetCopies copies);

// Prefers a folder that lacks no weights, then the user's own over a copy, then the head's.
std::optional<AssetCopy> choose_folder(AssetCopies copies);

// Prefers the head's image, then the newest.
std::optional<v1::ImagePin> choose_image(AssetCopies copies);

}  // namespace sparkd::core
