#pragma once

#include "agent/assets/fetch_context.h"
#include "agent/assets/hash_cache.h"
#include "agent/runtime/image_store.h"

// Brings an image onto this node, from a peer or a registry. These block, and any thread may call them.
namespace sparkd::agent {

// The repository of the tags that keep an image from being pruned while a revision needs it.
inline constexpr std::string_view kKeptRepository = "sparkd-kept:";

// Finds the node's image for the asset: the pinned one, or else the one of that name.
Result<std::optional<Image>> find_local_image(ImageStore& images, HashCaches& hash_caches,
                                              const v1::Asset::Image& wanted);

// Returns once the node has the image that the cluster agrees on. The pin's id is a name to start it by. `spools`
// is the folder for the layers of unfinished copies.
Result<v1::ImagePin> fetch_image(const FetchContext& context, ImageStore& images, HashCaches& hash_caches,
                                 const Path& spools);

std::shared_ptr<HashCache> hash_cache_of(HashCaches& hash_caches, const Image& image);

}  // namespace sparkd::agent
