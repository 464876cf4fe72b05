#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "agent/assets/progress.h"
#include "platform/result.h"
#include "sparkd/v1/agent.pb.h"

// The state of one asset's fetch. Any thread may use it.
namespace sparkd::agent {

// A set of names, each held while some Claim on it lives. Any thread may use it.
class Claims {
 public:
  class Claim {
   public:
    Claim(Claims& claims, const std::string& name) : claims_(claims) {
      const std::scoped_lock lock(claims.mutex_);
      entry_ = claims.names_.insert(name);
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      const std::scoped_lock lock(claims_.mutex_);
      claims_.names_.erase(entry_);
    }

   private:
    Claims& claims_;
    std::multiset<std::string>::iterator entry_;
  };

  bool has(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return names_.contains(name);
  }

 private:
  std::mutex mutex_;
  std::multiset<std::string> names_;
};

// Asks the controller what the other nodes have. Both calls wait while the controller is away.
struct AssetLocator {
  std::function<Result<v1::Identification>(const v1::AssetRequest&, const std::stop_token&)> identify;
  std::function<Result<v1::Sources>(const v1::AssetRequest&, const std::stop_token&)> locate;
};

// What the threads that fetch one asset share. Only one node at a time downloads an asset from outside: it claims
// `fetching`, and goes ahead only if it then sees no other node's claim. Of two that try at once, at least one sees the
// other and steps back. Nothing is stored, so no crash can leave a claim behind.
struct FetchContext {
  const v1::FetchRequest& fetch_request;
  const v1::Asset& asset;
  const AssetLocator& locator;
  Claims& fetching;
  TransferCounters& counters;
  ProgressMeter& meter;
  std::function<void(const std::string&)> warn;
  std::function<void(size_t, const std::stop_token&)> throttle;
  std::stop_token stop;

  v1::AssetRequest request() const;
  // Shows `why` as the progress, and waits `least` plus some jitter, so that nodes fall out of step.
  Result<> wait(const std::string& why, std::chrono::milliseconds least) const;
};

}  // namespace sparkd::agent
