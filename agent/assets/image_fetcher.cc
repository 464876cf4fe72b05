#include "agent/assets/image_fetcher.h"

#include <sys/statvfs.h>

#include "agent/assets/layer_spool.h"
#include "agent/assets/peer_client.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"
#include "core/model/image.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kMaxCopyFailures = 3;

std::string kept_tag(const std::string& identity) {
  return fmt::format("{}{:.24}", kKeptRepository, identity);
}

// Only a registry can give an image a digest, so a copy gets a tag in its place.
std::string tag_for(const std::string& name) {
  return core::contains(name, "@") ? fmt::format("{}for-{:.24}", kKeptRepository, platform::sha256_hex(name)) : name;
}

class ImageFetcher {
 public:
  ImageFetcher(const FetchContext& context, ImageStore& images, HashCaches& hash_caches, const Path& spools)
      : context_(context), images_(images), hash_caches_(hash_caches), spools_(spools) {}

  Result<v1::ImagePin> run() {
    if (wanted_.refresh()) TRY(refresh());
    while (true) {
      v1::Asset::Image exact = wanted_;
      if (!exact.has_pin()) {
        const v1::Identification reply = TRY(context_.locator.identify(context_.request(), context_.stop));
        if (reply.has_fault()) return Failure(core::to_error(reply.fault()));
        if (reply.has_image()) *exact.mutable_pin() = reply.image();
        if (!reply.has_image() && wanted_.optional()) return v1::ImagePin();
      }
      if (const std::optional<Image> own = TRY(find_local_image(images_, hash_caches_, exact))) return adopt(*own);
      TRY(run_round(exact));
    }
  }

 private:
  Result<> refresh() {
    const std::optional<Image> own = TRY(find_local_image(images_, hash_caches_, wanted_));
    if (!wanted_.advice().empty() || (own && own->pin.digest().empty())) {
      context_.warn(name_ + " was built by hand, so it is not pulled; `docker rmi` it to get the registry's");
      return {};
    }
    const Claims::Claim claim(context_.fetching, name_);
    return pull_by_name();
  }

  Result<> keep(const Image& image) const {
    const std::string tag = kept_tag(image.pin.identity());
    return core::has(image.tags, tag) ? Result<>() : images_.tag(image.pin.id(), tag);
  }

  // A pinned image moves no tag, since the name may stand for a newer one by now.
  Result<v1::ImagePin> adopt(const Image& image) const {
    TRY(keep(image));
    hash_cache_of(hash_caches_, image)->mark_used();
    v1::ImagePin pin = image.pin;
    pin.clear_layers();
    pin.clear_bytes();
    const std::optional<Image> named = TRY(images_.find(name_));
    const bool same = named && named->pin.identity() == pin.identity();
    if (same || (wanted_.has_pin() && !wanted_.takes_name())) {
      if (same) pin.set_id(name_);
      return pin;
    }
    if (named) {
      TRY(keep(*named));
      context_.warn(
          fmt::format("{} was another image here; that one is now {}", name_, kept_tag(named->pin.identity())));
    }
    TRY(images_.tag(pin.id(), tag_for(name_)));
    pin.set_id(tag_for(name_));
    return pin;
  }

  Result<> run_round(const v1::Asset::Image& exact) {
    v1::AssetRequest request = context_.request();
    if (exact.has_pin()) *request.mutable_image() = exact.pin();
    v1::Sources sources = TRY(context_.locator.locate(request, context_.stop));
    for (const v1::Offer& offer : sources.offers()) {
      if (!exact.has_pin()) return context_.wait("", 0s);  // The peer has only just got the image.
      if (failures_[offer.node()] < kMaxCopyFailures) return copy(offer, exact);
    }
    if (!sources.fetcher().empty())
      return context_.wait(fmt::format("waiting for {} to pull {}", sources.fetcher(), name_), 300ms);
    for (const std::string& node : sources.silent()) {
      if (failures_.contains(node) && Clock::now() - last_tried_ < 60s)
        return context_.wait(fmt::format("waiting for {}, which has {}, to come back", node, name_), 300ms);
    }
    if (failed_pulls_ >= 2) return Failure(pull_error_);
    Result<> pulled;
    {
      const Claims::Claim claim(context_.fetching, name_);
      const v1::Sources again = TRY(context_.locator.locate(request, context_.stop));
      if (again.fetcher().empty() && again.offers_size() == sources.offers_size())
        pulled = pull(exact, sources.offers().empty());
    }
    // A failed pull is tried twice, so that a node with a better connection can go first.
    if (!pulled) pull_error_ = pulled.error();
    if (!pulled) ++failed_pulls_;
    return context_.wait("", pulled ? 0ms : 300ms);
  }

  Result<> pull(const v1::Asset::Image& exact, bool on_no_node) {
    if (!exact.has_pin()) return pull_by_name();
    const std::string& digest = exact.pin().digest();
    if (!on_no_node && (digest.empty() || context_.fetch_request.offline())) return Failure(copy_error_);
    Result<> pulled = digest.empty() ? fail("no registry is known to have it") : pull_from_registry(digest);
    if (pulled && !TRY(find_local_image(images_, hash_caches_, exact))) pulled = fail("the registry's is another");
    if (!pulled && !on_no_node)
      return fail(fmt::format("{}; and then {}", copy_error_.cause, pulled.error().cause), copy_error_.remedy,
                  copy_error_.place);
    if (pulled || !wanted_.has_pin()) return pulled;
    return fail(fmt::format("this revision ran another image than {} stands for now, and that one is gone: {}", name_,
                            pulled.error().cause),
                "load that image on a node, or run the recipe again to take the present one");
  }

  Result<> pull_by_name() {
    const std::string& source = wanted_.source();
    if (!wanted_.advice().empty())
      return fail(fmt::format("the image {} is on no node, and no registry has it", name_), wanted_.advice());
    if (source.empty()) return pull_from_registry(name_);
    if (wanted_.refresh() || !TRY(images_.find(source))) {
      const Result<> pulled = pull_from_registry(source);
      if (!pulled)
        return fail(fmt::format("{} stands for {}: {}", name_, source, pulled.error().cause), pulled.error().remedy);
    }
    return images_.tag(source, name_);
  }

  Result<> pull_from_registry(const std::string& name) {
    if (context_.fetch_request.offline())
      return fail(fmt::format("the image {} is on no node, and pulling is off", name), "run it without --offline");
    context_.meter.begin("pulling " + name);
    const auto progress = [&](uint64_t done, uint64_t total) { context_.meter.begin("pulling " + name, done, total); };
    const Image image = TRY(images_.pull(name, progress, context_.stop));
    // The digest is noted so that a prune can tell it from one that the user has pulled.
    if (const std::string& digest = image.pin.digest(); !digest.empty())
      hash_cache_of(hash_caches_, image)->update([&](v1::HashCacheFile& it) { it.set_digest(digest); });
    return {};
  }

  // Returns how many of the image's first layers the node has, and an upper bound on their size.
  Result<std::pair<size_t, uint64_t>> shared_layers(const v1::ImagePin& pin) {
    std::pair<size_t, uint64_t> best;
    for (const Image& image : TRY(images_.list())) {
      const auto count =
          static_cast<size_t>(std::ranges::mismatch(pin.layers(), image.pin.layers()).in1 - pin.layers().begin());
      if (count > best.first || (count == best.first && image.pin.bytes() < best.second))
        best = {count, image.pin.bytes()};
    }
    return best;
  }

  Result<> copy(const v1::Offer& offer, const v1::Asset::Image& exact) {
    const v1::ImagePin& pin = exact.pin();
    // Another node or the registry may do better.
    const auto give_up = [&](const Error& error) -> Result<> {
      copy_error_ = error;
      failures_[offer.node()] = kMaxCopyFailures;
      return context_.wait("", 0s);
    };
    if (offer.image().layers().empty())
      return give_up(fail(fmt::format("Docker on {} has not kept all the layers of {}, so it cannot hand it on",
                                      offer.node(), name_),
                          "let this node pull it, or `docker pull` it there")
                         .value());
    const ImageStorage store = TRY(images_.storage());
    const bool may_skip = !whole_only_ && !store.needs_all_layers;
    const auto [shared, shared_bytes] = may_skip ? TRY(shared_layers(offer.image())) : std::pair<size_t, uint64_t>();
    const uint64_t bytes = offer.image().bytes() - std::min(offer.image().bytes(), shared_bytes);
    TRY(check_disk_space(store.images, bytes));

    remove_idle_spools(spools_, 24h);
    LayerSpool spool(spools_ / platform::sha256_hex(offer.image().identity()).substr(0, 24), bytes);
    const Result<std::string> id = load(offer, shared, bytes, spool);
    last_tried_ = Clock::now();
    const bool refused = !id && id.error().kind != Error::Kind::kUnavailable && !context_.stop.stop_requested();
    if (id || refused) spool.discard();
    if (!id) {
      if (refused && spool.keys().empty() && (shared == 0 || std::exchange(whole_only_, true)))
        return give_up(id.error());
      copy_error_ = id.error();
      failures_[offer.node()] = spool.has_grown() ? 0 : failures_[offer.node()] + 1;
      return context_.wait("", 1s);
    }
    const Image loaded = TRY(images_.find(*id)).value_or(Image());
    if (loaded.pin.identity() != offer.image().identity())
      return give_up(fail(fmt::format("the image from {} arrived as another than it is there", offer.node()),
                          "`docker pull` or load it on this node")
                         .value());
    hash_cache_of(hash_caches_, loaded)->update([&](v1::HashCacheFile& it) { it.set_digest(pin.digest()); });
    // The offer may have matched by its digest alone.
    if (loaded.pin.identity() != pin.identity()) TRY(images_.tag(loaded.pin.id(), kept_tag(pin.identity())));
    if (!TRY(find_local_image(images_, hash_caches_, exact)))
      return give_up(
          fail("the node cannot note down which image it has copied", "check that its disk has room").value());
    return keep(loaded);
  }

  Result<std::string> load(const v1::Offer& offer, size_t shared, uint64_t bytes, LayerSpool& spool) {
    context_.meter.begin(fmt::format("waiting for Docker on {} to read {} out", offer.node(), name_));
    PeerClient peer(offer, 0, context_.stop);
    TRY(peer.request(fmt::format("image {} {}", core::join(spool.keys(), " "), shared), 1800s));
    if (!peer.fallback_warning().empty()) context_.warn(peer.fallback_warning());
    uint64_t done = 0;
    const std::string copying = fmt::format("copying {} from {}", name_, offer.node());
    const auto source = [&](std::span<char> buffer) -> Result<size_t> {
      if (const size_t kept = TRY(spool.replay(buffer)); kept > 0) {
        context_.meter.begin("reading the layers of " + name_ + " that have arrived", done += kept, bytes);
        return kept;
      }
      const size_t size = TRY(peer.read(buffer));
      spool.record({buffer.data(), size});
      done += size;
      size > 0 ? context_.meter.begin(copying, done, bytes) : context_.meter.begin("unpacking " + name_);
      context_.counters.received += size;
      context_.throttle(size, context_.stop);
      return size;
    };
    return images_.load(source, context_.stop);
  }

  // Docker unpacks the archive, and then each layer from that.
  Result<> check_disk_space(const std::string& folder, uint64_t bytes) const {
    struct statvfs disk{};
    if (::statvfs(folder.c_str(), &disk) != 0 || 2 * bytes <= disk.f_bavail * disk.f_frsize) return {};
    return fail(fmt::format("Docker's disk has too little space: loading {} takes {}, and {} is free", name_,
                            core::size_text(2 * static_cast<double>(bytes)),
                            core::size_text(static_cast<double>(disk.f_bavail * disk.f_frsize))),
                "free some; `sparkd image list` and `sparkd model list` show what takes it", folder);
  }

  const FetchContext& context_;
  ImageStore& images_;
  HashCaches& hash_caches_;
  const Path& spools_;
  const v1::Asset::Image& wanted_ = context_.asset.image();
  const std::string& name_ = wanted_.name();
  std::map<std::string, int> failures_;  // Failed copies, by the node that offered the image.
  int failed_pulls_ = 0;
  bool whole_only_ = false;
  Error copy_error_;
  Error pull_error_;
  Clock::time_point last_tried_;
};

}  // namespace

std::shared_ptr<HashCache> hash_cache_of(HashCaches& hash_caches, const Image& image) {
  return hash_caches.open("image " + image.pin.identity());
}

Result<std::optional<Image>> find_local_image(ImageStore& images, HashCaches& hash_caches,
                                              const v1::Asset::Image& wanted) {
  const v1::ImagePin& pin = wanted.pin();
  core::Strings names{wanted.name()};
  if (wanted.has_pin()) names.insert(names.end(), {kept_tag(pin.identity()), pin.digest(), pin.id()});
  if (core::contains(wanted.name(), "@")) names.push_back(tag_for(wanted.name()));
  for (const std::string& name : names) {
    std::optional<Image> image = name.empty() ? std::nullopt : TRY(images.find(name));
    if (!image) continue;
    // The containerd store invents a digest for a copy, so the recorded one wins.
    const std::string original =
        hash_cache_of(hash_caches, *image)->read([](const v1::HashCacheFile& it) { return it.digest(); });
    if (!original.empty()) image->pin.set_digest(original);
    if (!wanted.has_pin() || core::is_same_image(image->pin, pin)) return image;
  }
  return std::nullopt;
}

Result<v1::ImagePin> fetch_image(const FetchContext& context, ImageStore& images, HashCaches& hash_caches,
                                 const Path& spools) {
  return ImageFetcher(context, images, hash_caches, spools).run();
}

}  // namespace sparkd::agent
