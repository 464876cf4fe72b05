#pragma once

#include <list>

#include "agent/assets/job.h"
#include "agent/assets/shelf.h"
#include "agent/docker/api.h"
#include "agent/host/owner.h"
#include "agent/peers/server.h"

namespace sparkd::agent {

// In bytes a second, for all of a node's copies and downloads together. 0 is none.
struct TransferLimits {
  uint64_t always = 0;
  uint64_t while_serving = 1'000'000'000;
};

// Is told how some work is getting on. Either may be called from any thread.
struct Observer {
  std::function<void(const std::vector<v1::Transfer>&)> progress;
  std::function<void(const std::string&)> warn;
};

// A node's models and images. For any thread.
class Depot {
 public:
  using Reply = std::function<bool(v1::CallReply)>;
  struct Edges {
    Broker broker;
    std::function<std::vector<v1::RankSpec>()> live_ranks;
    std::function<std::string()> address;
  };

  Depot(Owner owner, const Path& state_folder, DockerApi& docker, TransferLimits limits, Edges edges);

  // Returns the image, if the errand has one, once the node has all of its assets.
  Result<v1::ImagePin> supply(const v1::FetchRequest& errand, const Observer& observer, const std::stop_token& stop);
  static bool knows(const v1::Call& call);
  Result<> answer(const v1::Call& call, const Reply& reply, const std::stop_token& stop);

  void note_use(const v1::RankSpec& spec);
  void set_serving(bool serving);
  v1::TransferSample sample();

 private:
  struct Hashing {
    Meter meter;
    int tries = 0;
    std::atomic<bool> done = false;
  };

  Path cache_of(const v1::Asset& asset) const;
  std::unique_ptr<Shelf> shelf_of(const v1::Asset& asset);
  std::string local_name(const v1::Asset& asset) const;
  Result<> watch(std::list<Meter>& meters, const Observer& observer, const std::function<Result<>()>& work);
  Result<v1::Holding> holding(const v1::AssetRequest& request);
  std::optional<v1::Transfer> hash_in_background(const v1::Asset& asset, const v1::Manifest& manifest);
  Result<> take_stock(v1::StockOrder order, const Observer& observer, v1::NodeWork& work, const std::stop_token& stop);
  Result<bool> unless_used(const std::string& name, const std::function<Result<>()>& removal);

  const Owner owner_;
  const Path compile_caches_;
  DockerApi& docker_;
  const TransferLimits limits_;
  const Edges edges_;
  Ledgers ledgers_;
  Totals totals_;
  Throttle throttle_;
  Claims fetching_;
  Claims supplying_;
  std::mutex removing_;
  std::mutex mutex_;
  std::map<const void*, uint64_t> pending_;  // Bytes, for each piece of work.
  std::map<std::string, std::shared_ptr<Hashing>> hashing_;
  platform::Workers hashers_;
  PeerServer server_;
};

}  // namespace sparkd::agent
