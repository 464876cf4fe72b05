#include "agent/assets/image_fetcher.h"
#include "agent/assets/maintenance.h"

namespace sparkd::agent {
namespace {

Result<> remove_tags(ImageStore& images, const core::Strings& tags) {
  for (const std::string& tag : tags) TRY(images.untag(tag));
  return {};
}

void sort_digests(const Image& image, HashCache& hashes, core::Strings& ours, core::Strings& theirs) {
  const std::string pulled = hashes.read([](const v1::HashCacheFile& it) { return it.digest(); });
  for (const std::string& digest : image.digests) {
    // The containerd store lists a digest for our own tag.
    if (digest.substr(0, digest.find('@')) + ":" != kKeptRepository)
      (digest == pulled ? ours : theirs).push_back(digest);
  }
}

}  // namespace

// Only sparkd's own tags, and the digest that it pulled itself, are removed. An image goes with its last name.
Result<Items> maintain_images(const Maintenance& maintenance, ImageStore& images) {
  const core::Strings in_containers = TRY(images.ids_in_use());
  Items items;
  for (const Image& image : TRY(images.list())) {
    core::Strings ours;
    core::Strings theirs;
    for (const std::string& tag : image.tags) (tag.starts_with(kKeptRepository) ? ours : theirs).push_back(tag);
    const std::shared_ptr<HashCache> hashes = hash_cache_of(maintenance.hash_caches, image);
    v1::Item item;
    item.set_kind(v1::Item::IMAGE);
    item.set_name(core::join(theirs.empty() ? ours : theirs, " "));
    item.set_version(image.pin.identity());
    item.set_bytes(image.pin.bytes());
    item.set_whole(true);
    item.set_used_unix_ms(hashes->used_unix_ms());
    if (maintenance.request.action() == v1::MaintenanceRequest::LIST) {
      if (!image.tags.empty()) items.push_back(item);
      continue;
    }
    if (ours.empty() || core::has(maintenance.request.keep(), item.version()) ||
        core::has(in_containers, image.pin.id()))
      continue;
    if (theirs.empty()) sort_digests(image, *hashes, ours, theirs);
    if (!TRY(maintenance.unless_used(
            "", [&] { return maintenance.request.dry_run() ? Result<>() : remove_tags(images, ours); })))
      continue;
    if (!theirs.empty()) continue;
    if (!maintenance.request.dry_run()) hashes->erase();
    items.push_back(item);
  }
  return items;
}

}  // namespace sparkd::agent
