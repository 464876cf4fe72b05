#pragma once

#include "core/model/cluster.h"

// Keeps and finds what starts have shown about an image with its mods. Pure; any thread.
namespace sparkd::core {

// Returns the rank's image, with nothing known of it yet. Without a report, it lacks its identity and its version.
v1::KnownImage image_of(const v1::RankSpec& spec, const v1::RankReport* report);
// Returns the latest record, or null. `by_name` goes by the names of the image and the mods alone, as `sparkd plan`
// must.
const v1::KnownImage* find_known_image(const Cluster& cluster, const v1::KnownImage& wanted, bool by_name);
void remember_image(v1::Node& node, const v1::KnownImage& image);

}  // namespace sparkd::core
