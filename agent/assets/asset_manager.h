#pragma once

#include <list>

#include "agent/assets/fetch_context.h"
#include "agent/assets/kernel_store.h"
#include "agent/assets/model_store.h"
#include "agent/assets/peer_server.h"
#include "agent/host/owner.h"
#include "agent/runtime/image_store.h"

namespace sparkd::agent {

// Limits in bytes a second, for all of a node's copies and downloads together. 0 means no limit.
struct TransferLimits {
  uint64_t always = 0;
  uint64_t while_serving = 1'000'000'000;
};

// Receives the progress of a fetch or of maintenance, on any thread.
struct FetchObserver {
  std::function<void(const std::vector<v1::Transfer>&)> progress;
  std::function<void(const std::string&)> warn;
};

// Fetches, lists and removes a node's models and images, and serves them to its peers. Any thread may call it.
class AssetManager {
 public:
  using Reply = std::function<bool(v1::CallReply)>;
  struct Callbacks {
    AssetLocator locator;
    std::function<std::vector<v1::RankSpec>()> live_ranks;
    std::function<std::string()> address;
    KernelStore::FolderOf cache_folder;
  };

  AssetManager(Owner owner, const Path& state_folder, ImageStore& images, TransferLimits limits, Callbacks callbacks);

  // Blocks until the node has every asset of the request, and returns the image if there is one.
  Result<v1::ImagePin> fetch(const v1::FetchRequest& request, const FetchObserver& observer,
                             const std::stop_token& stop);
  static bool handles(const v1::Call& call);
  Result<> answer(const v1::Call& call, const Reply& reply, const std::stop_token& stop);

  void mark_used(const v1::RankSpec& spec);
  void set_serving(bool serving);
  v1::TransferSample sample();

 private:
  struct BackgroundHash {
    ProgressMeter meter;
    int tries = 0;
    std::atomic<bool> done = false;
  };

  Path cache_of(const v1::Asset& asset) const;
  std::unique_ptr<ModelStore> store_of(const v1::Asset& asset);
  std::string claim_name(const v1::Asset& asset) const;
  Result<> report_progress(std::list<ProgressMeter>& meters, const FetchObserver& observer,
                           const std::function<Result<>()>& work);
  Result<v1::LocalAsset> describe_local(const v1::AssetRequest& request);
  std::optional<v1::Transfer> hash_in_background(const v1::Asset& asset, const v1::Manifest& manifest);
  Result<> maintain(const v1::Call& call, const FetchObserver& observer, v1::NodeProgress& work,
                    const std::stop_token& stop);
  Result<bool> unless_used(const std::string& name, const std::function<Result<>()>& removal);

  const Owner owner_;
  const Path compile_caches_;
  const Path spools_;
  ImageStore& images_;
  const TransferLimits limits_;
  const Callbacks callbacks_;
  HashCaches hash_caches_;
  KernelStore kernels_;
  TransferCounters counters_;
  RateLimiter limiter_;
  Claims fetching_;
  Claims in_use_;
  std::mutex removing_;
  std::mutex pending_mutex_;                 // The loop takes this mutex, so no disk work is done under it.
  std::map<const void*, uint64_t> pending_;  // The bytes left of each transfer.
  std::mutex hashing_mutex_;
  std::map<std::string, std::shared_ptr<BackgroundHash>> hashing_;
  platform::Workers hashers_;
  PeerServer server_;
};

}  // namespace sparkd::agent
