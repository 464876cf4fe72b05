#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sparkd/v1/assets.pb.h"

// Where nodes hold different things under one name, which of them all are to have. Every node that asks gets the same
// answer, and copying it does not change the answer.
namespace sparkd::core {

struct AssetCopy {
  std::string id;
  std::string name;
  bool head = false;
  v1::Holding holding;
};
using AssetCopies = std::vector<AssetCopy>;

// A whole copy first, so that nothing is downloaded; then the one that followed the branch last. The manifest has all
// that any node knows of that commit.
std::optional<v1::Holding> choose_snapshot(AssetCopies copies);

// One that lacks no weights; then the user's own before a copy; then the head's.
std::optional<AssetCopy> choose_folder(AssetCopies copies);

// The head's; then the newest.
std::optional<v1::ImagePin> choose_image(AssetCopies copies);

}  // namespace sparkd::core
