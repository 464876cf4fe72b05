#pragma once

#include <functional>
#include <mutex>
#include <set>

#include "agent/assets/meter.h"
#include "platform/result.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

// Names that are held for as long as some Claim on them lives. For any thread.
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

// The controller, as one who knows what the other nodes have. Both wait while it is away.
struct Broker {
  std::function<Result<v1::Identification>(const v1::AssetRequest&, const std::stop_token&)> identify;
  std::function<Result<v1::Sources>(const v1::AssetRequest&, const std::stop_token&)> locate;
};

// The work on one asset of an errand.
//
// One node at a time fetches an asset from outside. It claims `fetching` first, and goes ahead only if it then sees no
// other node's claim. Of two that try at once, at least one sees the other and steps back. Nothing is stored, so no
// crash can leave a claim behind.
struct Job {
  const v1::FetchRequest& errand;
  const v1::Asset& asset;
  const Broker& broker;
  Claims& fetching;
  Totals& totals;
  Meter& meter;
  std::function<void(const std::string&)> warn;
  std::function<void(size_t, const std::stop_token&)> pace;
  std::stop_token stop;

  v1::AssetRequest request() const;
  // Shows why, and waits a little more than `least`, by chance, so that nodes fall out of step.
  Result<> wait(const std::string& why, std::chrono::milliseconds least) const;
};

}  // namespace sparkd::agent
