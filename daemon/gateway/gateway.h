#pragma once

#include <future>
#include <list>

#include "daemon/gateway/context.h"

namespace sparkd::daemon {

class Connection;

// One endpoint for every model, on a thread of its own. All that it knows of the cluster is the switchboard's routes.
class Gateway {
 public:
  explicit Gateway(Switchboard& board, GatewayLimits limits = {});
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();

  // Returns the port. With a `private_key`, that one alone is taken there.
  Result<uint16_t> listen(const platform::Endpoint& endpoint, const std::optional<platform::TlsFiles>& tls,
                          const std::string& private_key = {});
  // Takes no more requests, and refuses those that wait. Returns how many are still being answered.
  size_t wind_down();

 private:
  void accept(std::unique_ptr<platform::Stream> stream, const std::string& private_key);
  bool make_room();
  void tick();

  platform::Reactor reactor_;
  Site site_;
  std::list<std::shared_ptr<Connection>> connections_;  // Oldest first.
  size_t open_ = 0;
};

}  // namespace sparkd::daemon
