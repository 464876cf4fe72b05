#include "agent/assets/image_fetcher.h"
#include "agent/assets/maintenance.h"

namespace sparkd::agent {
namespace {

Result<> remove_tags(ImageStore& images, const core::Strings& tags) {
  for (const std::string& tag : tags) TRY(images.untag(tag, false));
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

v1::Item image_item(const Image& image, const std::string& name, HashCache& hashes) {
  v1::Item item;
  item.set_kind(v1::Item::IMAGE);
  item.set_name(name);
  item.set_version(image.pin.identity());
  item.set_bytes(image.pin.bytes());
  item.set_whole(true);
  item.set_origin(image.origin);
  item.set_used_unix_ms(hashes.used_unix_ms());
  return item;
}

// `name` is one that Docker knows, or the start of an identity as `image list` shows it.
Result<std::optional<Image>> find_named_image(ImageStore& images, const std::string& name) {
  constexpr size_t kShownDigits = 12;
  for (const Image& image : name.size() >= kShownDigits ? TRY(images.list()) : std::vector<Image>()) {
    if (image.pin.identity().starts_with(name)) return image;
  }
  return images.find(name);
}

// As with `docker rmi`, a tag goes alone while the image has another of the user's. Otherwise all its names go.
Result<> remove_image(const Maintenance& maintenance, ImageStore& images, const std::string& name, Items& items) {
  const std::optional<Image> image = TRY(find_named_image(images, name));
  if (!image) return {};
  if (core::has(TRY(images.ids_in_use(true)), image->pin.id()))
    return fail(name + " is in use by a running container", "stop what runs in it; `sparkd image list` shows that");
  core::Strings theirs = image->tags;
  std::erase_if(theirs, [](const std::string& it) { return it.starts_with(kKeptRepository); });
  const bool stays = theirs.size() > 1 && (core::has(theirs, name) || core::has(theirs, name + ":latest"));
  const std::shared_ptr<HashCache> hashes = hash_cache_of(maintenance.hash_caches, *image);
  v1::Item& item = items.emplace_back(image_item(*image, name, *hashes));
  if (stays) item.clear_bytes();
  if (!stays && core::has(TRY(images.ids_in_use(false)), image->pin.id()))
    item.add_notes("a stopped container needs it");
  if (maintenance.request.dry_run()) return {};
  if (stays) return images.untag(name, false);
  for (const core::Strings* names : {&image->tags, &image->digests}) {
    for (const std::string& it : *names) TRY(images.untag(it, true));
  }
  if (image->tags.empty() && image->digests.empty()) TRY(images.untag(image->pin.id(), true));
  hashes->erase();
  return {};
}

}  // namespace

// A prune removes only sparkd's own tags, and the digest that it pulled itself. An image goes with its last name.
Result<Items> maintain_images(const Maintenance& maintenance, ImageStore& images) {
  Items items;
  if (maintenance.request.action() == v1::MaintenanceRequest::REMOVE) {
    for (const std::string& name : maintenance.request.names()) TRY(remove_image(maintenance, images, name, items));
    return items;
  }
  const core::Strings in_containers = TRY(images.ids_in_use(false));
  for (const Image& image : TRY(images.list())) {
    core::Strings ours;
    core::Strings theirs;
    for (const std::string& tag : image.tags) (tag.starts_with(kKeptRepository) ? ours : theirs).push_back(tag);
    const std::shared_ptr<HashCache> hashes = hash_cache_of(maintenance.hash_caches, image);
    const v1::Item item = image_item(image, core::join(theirs.empty() ? ours : theirs, " "), *hashes);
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
