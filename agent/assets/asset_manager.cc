#include "agent/assets/asset_manager.h"

#include <malloc.h>

#include <future>

#include "agent/assets/folder_store.h"
#include "agent/assets/hub_cache_store.h"
#include "agent/assets/hub_client.h"
#include "agent/assets/image_fetcher.h"
#include "agent/assets/kernel_fetcher.h"
#include "agent/assets/layer_spool.h"
#include "agent/assets/maintenance.h"
#include "agent/assets/model_fetcher.h"
#include "agent/host/amounts.h"
#include "core/assets/asset.h"
#include "core/assets/hub_requests.h"
#include "core/model/fault.h"
#include "core/text/ipv4.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Failure hub_is_off() {
  return unavailable("HF_HUB_OFFLINE is set for the node's agent", "unset it");
}

v1::Identification ask_hub(const v1::Call::AskHub& question, const Path& cache, const std::stop_token& stop) {
  HubClient hub(question.hub(), cache, question.model().repository());
  Result<v1::Manifest> listed = hub_is_offline() ? hub_is_off() : hub.list(question.model().revision(), stop);
  if (!listed && listed.error().kind == Error::Kind::kBadInput && question.model().revision().empty())
    listed.error().remedy += ". For a folder in the image, pass --no-fetch";
  v1::Identification answer;
  if (listed) *answer.mutable_manifest() = *listed;
  if (!listed) *answer.mutable_fault() = core::to_fault(listed.error());
  answer.set_retry_s(hub.retry_s());
  return answer;
}

}  // namespace

AssetManager::AssetManager(Owner owner, const Path& state_folder, ImageStore& images, TransferLimits limits,
                           Callbacks callbacks)
    : owner_(std::move(owner)),
      compile_caches_(state_folder / "caches"),
      spools_(state_folder / "arriving-layers"),
      images_(images),
      limits_(limits),
      callbacks_(std::move(callbacks)),
      hash_caches_(state_folder / "ledgers"),
      kernels_(owner_.account.home, callbacks_.cache_folder, hash_caches_),
      limiter_(limits.always),
      server_({[this](const v1::AssetRequest& content, const v1::File& file) {
                 return store_of(content.asset())->open_for_peer(content.wanted(), file);
               },
               std::bind_front(&ImageStore::save, &images),
               [this](size_t size, const std::stop_token& stop) {
                 counters_.sent += size;
                 limiter_.acquire(size, stop);
               },
               std::bind_front(&KernelStore::list, &kernels_), std::bind_front(&KernelStore::open, &kernels_)}) {}

Path AssetManager::cache_of(const v1::Asset& asset) const {
  return asset.cache().empty() ? owner_.model_cache : owner_.on_node(asset.cache());
}

// All images share the empty name, since a fetch may be about to use any of them.
std::string AssetManager::claim_name(const v1::Asset& asset) const {
  return asset.has_model() ? asset.model().repository() : owner_.on_node(asset.folder()).native();
}

std::unique_ptr<ModelStore> AssetManager::store_of(const v1::Asset& asset) {
  if (asset.has_model()) return std::make_unique<HubCacheStore>(cache_of(asset), asset.model(), hash_caches_);
  return std::make_unique<FolderStore>(claim_name(asset), hash_caches_);
}

Result<> AssetManager::report_progress(std::list<ProgressMeter>& meters, const FetchObserver& observer,
                                       const std::function<Result<>()>& work) {
  std::future<Result<>> working = std::async(std::launch::async, [&] { return catching(work); });
  bool long_work = false;
  while (working.wait_for(250ms) != std::future_status::ready) {
    std::vector<v1::Transfer> transfers;
    uint64_t pending = 0;
    for (ProgressMeter& meter : meters) {
      const std::optional<v1::Transfer> it = meter.read();
      if (it) pending += it->total_bytes() - std::min(it->done_bytes(), it->total_bytes());
      if (it) transfers.push_back(*it);
    }
    observer.progress(transfers);
    long_work = true;
    const std::scoped_lock lock(pending_mutex_);
    pending_[&meters] = pending;
  }
  if (!long_work) return working.get();
  observer.progress({});
  ::malloc_trim(0);
  const std::scoped_lock lock(pending_mutex_);
  pending_.erase(&meters);
  return working.get();
}

// The assets are fetched in parallel, so a wrong image name or a gated model fails before another asset takes its hour.
Result<v1::ImagePin> AssetManager::fetch(const v1::FetchRequest& request, const FetchObserver& observer,
                                         const std::stop_token& stop) {
  std::list<Claims::Claim> claims;
  for (const std::scoped_lock lock(removing_); const v1::Asset& asset : request.assets())
    claims.emplace_back(in_use_, claim_name(asset));
  std::stop_source cancel;
  const std::stop_callback on_stop(stop, [&] { cancel.request_stop(); });
  std::mutex warning_mutex;
  std::set<std::string> warned;
  const auto warn = [&](const std::string& text) {
    const std::scoped_lock lock(warning_mutex);
    if (warned.size() < 50 && warned.insert(text).second) observer.warn(text);
  };
  RateLimiter request_limiter(request.bytes_per_second());
  const auto throttle = [&](size_t size, const std::stop_token& token) {
    request_limiter.acquire(size, token);
    limiter_.acquire(size, token);
  };
  v1::ImagePin image;
  Result<> outcome;
  const auto get = [&](const v1::Asset& asset, ProgressMeter& meter) {
    const FetchContext context{request, asset, callbacks_.locator, fetching_,         counters_,
                               meter,   warn,  throttle,           cancel.get_token()};
    const Result<> done = catching([&] {
      if (!asset.has_image()) return fetch_model(context, *store_of(asset), cache_of(asset));
      return fetch_image(context, images_, hash_caches_, spools_).map([&](const v1::ImagePin& it) {
        if (asset.image().optional()) return;
        image = it;
        meter.end();
        if (!request.kernel_caches().empty()) fetch_kernels(context, image, kernels_);
      });
    });
    meter.end();
    if (!done && cancel.request_stop()) outcome = done;
  };
  std::list<ProgressMeter> meters(request.assets_size());
  TRY(report_progress(meters, observer, [&] {
    std::list<std::jthread> threads;
    for (auto meter = meters.begin(); const v1::Asset& asset : request.assets())
      threads.emplace_back(get, std::cref(asset), std::ref(*meter++));
    return Result<>();
  }));
  TRY(outcome);
  if (stop.stop_requested()) return unavailable("it was cancelled");
  return image;
}

std::optional<v1::Transfer> AssetManager::hash_in_background(const v1::Asset& asset, const v1::Manifest& manifest) {
  const std::scoped_lock lock(hashing_mutex_);
  const std::string name = core::name_of(asset);
  std::shared_ptr<BackgroundHash>& hashing = hashing_[name];
  if (hashing && !hashing->done) return hashing->meter.read();
  // A file that cannot be read, or that keeps changing, never gets a hash.
  const int tries = hashing ? hashing->tries + 1 : 1;
  hashing = std::make_shared<BackgroundHash>();
  hashing->tries = tries;
  core::Files files;
  uint64_t total = 0;
  for (const v1::File& file : manifest.files()) {
    if (file.loose() && file.hash().empty()) total += files.emplace_back(file).size();
  }
  if (files.empty() || tries > 3) {
    hashing_.erase(name);
    return std::nullopt;
  }
  hashing->meter.begin("hashing " + name, 0, total);
  hashers_.start([hashing, manifest, files, store = std::shared_ptr(store_of(asset))](const std::stop_token& stop) {
    lower_thread_priority();
    for (const v1::File& file : files)
      store->hash_of(store->tree.open(store->candidate_paths(manifest, file).back()), "", {&hashing->meter, stop});
    store->hashes->save();
    hashing->done = true;
  });
  return hashing->meter.read();
}

// The claim is read before the files, so that a claim which has just ended cannot hide what it fetched.
Result<v1::LocalAsset> AssetManager::describe_local(const v1::AssetRequest& request) {
  const v1::Asset& asset = request.asset();
  v1::LocalAsset found;
  found.set_fetching(fetching_.has(core::name_of(asset)));
  if (asset.has_image()) {
    v1::Asset::Image wanted = asset.image();
    if (request.has_image()) *wanted.mutable_pin() = request.image();
    if (const std::optional<Image> image = TRY(find_local_image(images_, hash_caches_, wanted))) {
      *found.mutable_image() = image->pin;
      found.set_dated_unix_ms(image->created_unix_ms);
      found.set_named_unix_ms(image->named_unix_ms);
      found.set_built(!image->origin.empty());
      found.set_kernels(std::ranges::any_of(request.kernel_caches(), [&](const std::string& cache) {
        return kernels_.may_offer(cache, image->pin.identity());
      }));
    }
    return found;
  }
  const std::unique_ptr<ModelStore> store = store_of(asset);
  for (const v1::File& file : request.wanted().files()) {
    const platform::Fd open = store->open_for_peer(request.wanted(), file);
    if (!open) continue;
    v1::File& offered = *found.mutable_manifest()->add_files() = file;
    offered.set_size(size_of(open));
    offered.set_written_ns(nanoseconds_of(status_of(open).st_mtim));
  }
  if (!request.wanted().files().empty()) return found;
  found.MergeFrom(TRY(store->describe()));
  if (const auto busy = request.need_hashes() ? hash_in_background(asset, found.manifest()) : std::nullopt)
    *found.mutable_busy() = *busy;
  return found;
}

Result<bool> AssetManager::unless_used(const std::string& name, const std::function<Result<>()>& removal) {
  const std::scoped_lock lock(removing_);
  for (const v1::RankSpec& spec : callbacks_.live_ranks()) {
    const auto holds = [&](const std::string& it) {
      return owner_.on_node(it) == name || (!name.empty() && core::has(core::cached_names_in(it), name));
    };
    if (core::has(spec.caches(), name) || std::ranges::count(spec.models(), name, &v1::Model::repository) > 0 ||
        std::ranges::any_of(spec.required_paths(), holds))
      return false;
  }
  if (in_use_.has(name)) return false;
  TRY(removal());
  return true;
}

Result<> AssetManager::maintain(const v1::Call& call, const FetchObserver& observer, v1::NodeProgress& work,
                                const std::stop_token& stop) {
  v1::MaintenanceRequest request = call.maintenance();
  for (std::string& name : *request.mutable_keep()) name = owner_.on_node(name);
  std::list<ProgressMeter> meters(1);
  const Maintenance maintenance{
      request, hash_caches_, std::bind_front(&AssetManager::unless_used, this), {&meters.front(), stop}, observer.warn};
  return report_progress(meters, observer, [&] {
    if (call.has_archive())
      return archive_model(call.archive(), maintenance, owner_.model_cache).map([&](const v1::ArchiveReply& it) {
        *work.mutable_archive() = it;
      });
    if (request.images() && request.action() == v1::MaintenanceRequest::PRUNE && !request.dry_run())
      remove_idle_spools(spools_, 0h);
    return (request.images() ? maintain_images(maintenance, images_)
                             : maintain_models(maintenance, owner_, compile_caches_))
        .map([&](const Items& items) { work.mutable_items()->Assign(items.begin(), items.end()); });
  });
}

bool AssetManager::handles(const v1::Call& call) {
  return call.has_local_asset() || call.has_ask_hub() || call.has_read_hub() || call.has_grant() || call.has_pull() ||
         call.has_maintenance() || call.has_archive() || call.has_ask_registry();
}

Result<> AssetManager::answer(const v1::Call& call, const Reply& reply, const std::stop_token& stop) {
  std::mutex replying;
  const auto send = [&](const std::vector<v1::Transfer>& transfers, const std::string& warning) {
    v1::CallReply message;
    message.mutable_progress()->mutable_transfers()->Assign(transfers.begin(), transfers.end());
    if (!warning.empty()) message.mutable_progress()->add_warnings(warning);
    const std::scoped_lock lock(replying);
    reply(message);
  };
  const FetchObserver observer{[&](const auto& transfers) { send(transfers, ""); },
                               [&](const std::string& text) { send({}, text); }};
  v1::CallReply last;
  if (call.has_local_asset()) {
    v1::LocalAsset found = TRY(describe_local(call.local_asset()));
    *last.mutable_local_asset() = std::move(found);
  } else if (call.has_ask_hub()) {
    *last.mutable_listing() = ask_hub(call.ask_hub(), owner_.model_cache, stop);
  } else if (call.has_read_hub()) {
    if (hub_is_offline()) return hub_is_off();
    HubClient hub(call.read_hub().hub(), owner_.model_cache, core::repository_in(call.read_hub().path()));
    v1::HubReply found = TRY(hub.read(call.read_hub(), stop));
    *last.mutable_hub() = std::move(found);
  } else if (call.has_ask_registry()) {
    last.set_registry_digest(TRY(images_.ask_registry(call.ask_registry(), stop)));
  } else if (call.has_grant()) {
    last.set_peer_port(TRY(server_.grant(call.grant(), core::is_loopback(callbacks_.address()))));
  } else {
    v1::FetchRequest pull = call.pull();
    pull.clear_kernel_caches();  // They are copied only once, and by the first start the peers may have more.
    if (call.has_pull()) TRY(fetch(pull, observer, stop));
    if (!call.has_pull()) TRY(maintain(call, observer, *last.mutable_progress(), stop));
    last.mutable_progress()->set_done(true);
  }
  reply(last);
  return {};
}

void AssetManager::mark_used(const v1::RankSpec& spec) {
  for (const std::string& cache : spec.caches()) hash_caches_.open(kCompileCacheSubject + cache)->mark_used();
  for (const v1::FetchRequest request = core::fetch_request_of(spec, ""); const v1::Asset& asset : request.assets()) {
    if (asset.has_image()) continue;
    const std::shared_ptr<HashCache> hashes = store_of(asset)->hashes;
    if (hashes->used_unix_ms() > 0) hashes->mark_used();
  }
}

void AssetManager::set_serving(bool serving) {
  const uint64_t other = serving ? limits_.while_serving : 0;
  limiter_.set_rate(other == 0 || limits_.always == 0 ? std::max(other, limits_.always)
                                                      : std::min(other, limits_.always));
}

v1::TransferSample AssetManager::sample() {
  v1::TransferSample sample;
  for (const auto& [name, bytes] :
       {std::pair("downloaded", &counters_.downloaded), {"received", &counters_.received}, {"sent", &counters_.sent}})
    add_amount(*sample.mutable_bytes(), name, static_cast<double>(*bytes));
  sample.set_damaged_files(counters_.damaged_files);
  const std::scoped_lock lock(pending_mutex_);
  for (const auto& [work, bytes] : pending_) sample.set_pending_bytes(sample.pending_bytes() + bytes);
  return sample;
}

}  // namespace sparkd::agent
