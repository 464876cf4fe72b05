#include "agent/assets/depot.h"

#include <malloc.h>

#include <future>

#include "agent/assets/file_supply.h"
#include "agent/assets/hub.h"
#include "agent/assets/image_supply.h"
#include "agent/assets/model_folder.h"
#include "agent/assets/repository.h"
#include "agent/assets/stock.h"
#include "agent/telemetry/amounts.h"
#include "core/assets/asset.h"
#include "core/model/fault.h"
#include "core/text/ipv4.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

v1::Identification ask_hub(const v1::Call::AskHub& question, const Path& cache, const std::stop_token& stop) {
  Hub hub(question.hub(), cache, question.model().repository());
  const Result<v1::Manifest> listed = hub_is_off()
                                          ? unavailable("HF_HUB_OFFLINE is set for the node's agent", "unset it")
                                          : hub.list(question.model().revision(), stop);
  v1::Identification answer;
  if (listed) *answer.mutable_manifest() = *listed;
  if (!listed) *answer.mutable_fault() = core::to_fault(listed.error());
  answer.set_retry_s(hub.retry_s());
  return answer;
}

}  // namespace

Depot::Depot(Owner owner, const Path& state_folder, DockerApi& docker, TransferLimits limits, Edges edges)
    : owner_(std::move(owner)),
      compile_caches_(state_folder / "caches"),
      docker_(docker),
      limits_(limits),
      edges_(std::move(edges)),
      ledgers_(state_folder / "ledgers"),
      throttle_(limits.always),
      server_({[this](const v1::AssetRequest& content, const v1::File& file) {
                 return shelf_of(content.asset())->open_for_peer(content.wanted(), file);
               },
               std::bind_front(save_image, std::ref(docker)),
               [this](size_t size, const std::stop_token& stop) {
                 totals_.sent += size;
                 throttle_.pass(size, stop);
               }}) {}

Path Depot::cache_of(const v1::Asset& asset) const {
  return asset.cache().empty() ? owner_.model_cache : owner_.on_node(asset.cache());
}

// Every image has the empty name, since any may be the one that a supply is about to use.
std::string Depot::local_name(const v1::Asset& asset) const {
  return asset.has_model() ? asset.model().repository() : owner_.on_node(asset.folder()).native();
}

std::unique_ptr<Shelf> Depot::shelf_of(const v1::Asset& asset) {
  if (asset.has_model()) return std::make_unique<Repository>(cache_of(asset), asset.model(), ledgers_);
  return std::make_unique<ModelFolder>(local_name(asset), ledgers_);
}

Result<> Depot::watch(std::list<Meter>& meters, const Observer& observer, const std::function<Result<>()>& work) {
  std::future<Result<>> working = std::async(std::launch::async, [&] { return catching(work); });
  bool long_work = false;
  while (working.wait_for(250ms) != std::future_status::ready) {
    std::vector<v1::Transfer> transfers;
    uint64_t pending = 0;
    for (Meter& meter : meters) {
      const std::optional<v1::Transfer> it = meter.read();
      if (it) pending += it->total_bytes() - std::min(it->done_bytes(), it->total_bytes());
      if (it) transfers.push_back(*it);
    }
    observer.progress(transfers);
    long_work = true;
    const std::scoped_lock lock(mutex_);
    pending_[&meters] = pending;
  }
  if (!long_work) return working.get();
  observer.progress({});
  ::malloc_trim(0);
  const std::scoped_lock lock(mutex_);
  pending_.erase(&meters);
  return working.get();
}

// All at once, so that a wrong image name or a gated model is told before the other has taken its hour.
Result<v1::ImagePin> Depot::supply(const v1::FetchRequest& errand, const Observer& observer,
                                   const std::stop_token& stop) {
  std::list<Claims::Claim> claims;
  for (const std::scoped_lock lock(removing_); const v1::Asset& asset : errand.assets())
    claims.emplace_back(supplying_, local_name(asset));
  std::stop_source ending;
  const std::stop_callback on_stop(stop, [&] { ending.request_stop(); });
  std::mutex warning_mutex;
  std::set<std::string> warned;
  const auto warn = [&](const std::string& text) {
    const std::scoped_lock lock(warning_mutex);
    if (warned.size() < 50 && warned.insert(text).second) observer.warn(text);
  };
  Throttle own(errand.bytes_per_second());
  const auto pace = [&](size_t size, const std::stop_token& token) {
    own.pass(size, token);
    throttle_.pass(size, token);
  };
  v1::ImagePin image;
  Result<> outcome;
  const auto get = [&](const v1::Asset& asset, Meter& meter) {
    const Job job{errand, asset, edges_.broker, fetching_, totals_, meter, warn, pace, ending.get_token()};
    const Result<> done = catching([&] {
      return asset.has_image() ? supply_image(job, docker_, ledgers_).map([&](const v1::ImagePin& it) { image = it; })
                               : supply_files(job, *shelf_of(asset), cache_of(asset));
    });
    meter.end();
    if (!done && ending.request_stop()) outcome = done;
  };
  std::list<Meter> meters(errand.assets_size());
  TRY(watch(meters, observer, [&] {
    std::list<std::jthread> threads;
    for (auto meter = meters.begin(); const v1::Asset& asset : errand.assets())
      threads.emplace_back(get, std::cref(asset), std::ref(*meter++));
    return Result<>();
  }));
  TRY(outcome);
  if (stop.stop_requested()) return unavailable("it was cancelled");
  return image;
}

std::optional<v1::Transfer> Depot::hash_in_background(const v1::Asset& asset, const v1::Manifest& manifest) {
  const std::scoped_lock lock(mutex_);
  const std::string name = core::name_of(asset);
  std::shared_ptr<Hashing>& job = hashing_[name];
  if (job && !job->done) return job->meter.read();
  // A file that cannot be read, or that keeps changing, never gets a hash.
  const int tries = job ? job->tries + 1 : 1;
  job = std::make_shared<Hashing>();
  job->tries = tries;
  core::Files files;
  uint64_t total = 0;
  for (const v1::File& file : manifest.files()) {
    if (file.loose() && file.hash().empty()) total += files.emplace_back(file).size();
  }
  if (files.empty() || tries > 3) {
    hashing_.erase(name);
    return std::nullopt;
  }
  job->meter.begin("hashing " + name, 0, total);
  hashers_.start([job, manifest, files, shelf = std::shared_ptr(shelf_of(asset))](const std::stop_token& stop) {
    give_way();
    for (const v1::File& file : files)
      shelf->hash_of(shelf->tree.open(shelf->places(manifest, file).back()), "", {&job->meter, stop});
    shelf->ledger->save();
    job->done = true;
  });
  return job->meter.read();
}

// The claim is read first: once it has gone, what it fetched is there.
Result<v1::Holding> Depot::holding(const v1::AssetRequest& request) {
  const v1::Asset& asset = request.asset();
  v1::Holding found;
  found.set_fetching(fetching_.has(core::name_of(asset)));
  if (asset.has_image()) {
    v1::Asset::Image wanted = asset.image();
    if (request.has_image()) *wanted.mutable_pin() = request.image();
    if (const std::optional<Image> image = TRY(held_image(docker_, ledgers_, wanted))) {
      *found.mutable_image() = image->pin;
      found.set_dated_unix_ms(image->created_unix_ms);
    }
    return found;
  }
  const std::unique_ptr<Shelf> shelf = shelf_of(asset);
  for (const v1::File& file : request.wanted().files()) {
    if (const platform::Fd open = shelf->open_for_peer(request.wanted(), file))
      (*found.mutable_manifest()->add_files() = file).set_size(size_of(open));
  }
  if (!request.wanted().files().empty()) return found;
  found.MergeFrom(TRY(shelf->describe()));
  if (const auto busy = request.need_hashes() ? hash_in_background(asset, found.manifest()) : std::nullopt)
    *found.mutable_busy() = *busy;
  return found;
}

Result<bool> Depot::unless_used(const std::string& name, const std::function<Result<>()>& removal) {
  const std::scoped_lock lock(removing_);
  for (const v1::RankSpec& spec : edges_.live_ranks()) {
    const auto holds = [&](const std::string& it) {
      return owner_.on_node(it) == name || (!name.empty() && core::has(core::cached_names_in(it), name));
    };
    if (core::has(spec.caches(), name) || std::ranges::count(spec.models(), name, &v1::Model::repository) > 0 ||
        std::ranges::any_of(spec.required_paths(), holds))
      return false;
  }
  if (supplying_.has(name)) return false;
  TRY(removal());
  return true;
}

Result<> Depot::take_stock(v1::StockOrder order, const Observer& observer, v1::NodeWork& work,
                           const std::stop_token& stop) {
  for (std::string& name : *order.mutable_keep()) name = owner_.on_node(name);
  std::list<Meter> meters(1);
  const Stocktaking taking{order, ledgers_, std::bind_front(&Depot::unless_used, this), {&meters.front(), stop}};
  return watch(meters, observer, [&] {
    return (order.images() ? take_image_stock(taking, docker_) : take_model_stock(taking, owner_, compile_caches_))
        .map([&](const Items& items) { work.mutable_items()->Assign(items.begin(), items.end()); });
  });
}

bool Depot::knows(const v1::Call& call) {
  return call.has_holding() || call.has_ask_hub() || call.has_grant() || call.has_pull() || call.has_stock();
}

Result<> Depot::answer(const v1::Call& call, const Reply& reply, const std::stop_token& stop) {
  std::mutex replying;
  const auto tell = [&](const std::vector<v1::Transfer>& transfers, const std::string& warning) {
    v1::CallReply news;
    news.mutable_work()->mutable_transfers()->Assign(transfers.begin(), transfers.end());
    if (!warning.empty()) news.mutable_work()->add_warnings(warning);
    const std::scoped_lock lock(replying);
    reply(news);
  };
  const Observer observer{[&](const auto& transfers) { tell(transfers, ""); },
                          [&](const std::string& text) { tell({}, text); }};
  v1::CallReply last;
  if (call.has_holding()) {
    v1::Holding found = TRY(holding(call.holding()));
    *last.mutable_holding() = std::move(found);
  } else if (call.has_ask_hub()) {
    *last.mutable_listing() = ask_hub(call.ask_hub(), owner_.model_cache, stop);
  } else if (call.has_grant()) {
    last.set_peer_port(TRY(server_.grant(call.grant(), core::is_loopback(edges_.address()))));
  } else {
    if (call.has_pull()) TRY(supply(call.pull(), observer, stop));
    if (call.has_stock()) TRY(take_stock(call.stock(), observer, *last.mutable_work(), stop));
    last.mutable_work()->set_done(true);
  }
  reply(last);
  return {};
}

void Depot::note_use(const v1::RankSpec& spec) {
  const auto touch = [](v1::Ledger& it) { it.set_used_unix_ms(platform::unix_ms()); };
  for (const std::string& cache : spec.caches()) ledgers_.open(kCacheSubject + cache)->change(touch);
  for (const v1::FetchRequest errand = core::fetch_request_of(spec, ""); const v1::Asset& asset : errand.assets()) {
    if (asset.has_image()) continue;
    const std::shared_ptr<Ledger> ledger = shelf_of(asset)->ledger;
    if (ledger->look([](const v1::Ledger& it) { return it.used_unix_ms() > 0; })) ledger->change(touch);
  }
}

void Depot::set_serving(bool serving) {
  const uint64_t other = serving ? limits_.while_serving : 0;
  throttle_.set_rate(other == 0 || limits_.always == 0 ? std::max(other, limits_.always)
                                                       : std::min(other, limits_.always));
}

v1::TransferSample Depot::sample() {
  v1::TransferSample sample;
  for (const auto& [name, bytes] :
       {std::pair("downloaded", &totals_.downloaded), {"received", &totals_.received}, {"sent", &totals_.sent}})
    add_amount(*sample.mutable_bytes(), name, static_cast<double>(*bytes));
  sample.set_damaged_files(totals_.damaged_files);
  const std::scoped_lock lock(mutex_);
  for (const auto& [work, bytes] : pending_) sample.set_pending_bytes(sample.pending_bytes() + bytes);
  return sample;
}

}  // namespace sparkd::agent
