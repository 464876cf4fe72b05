#pragma once

#include <list>

#include "daemon/gateway/context.h"

namespace sparkd::daemon {

class Connection;

// The HTTP proxy that serves every model at one endpoint. It has a thread of its own, and any other may call it. All
// that it knows of the cluster is in the route table.
class Gateway {
 public:
  explicit Gateway(RouteTable& route_table, GatewayLimits limits = {});
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();

  // Returns the port. If `private_key` is given, no other key is accepted there.
  Result<uint16_t> listen(const platform::Endpoint& endpoint, const std::optional<platform::TlsFiles>& tls,
                          const std::string& private_key = {});
  // Takes no more requests, and refuses those that wait. Returns how many are still being answered.
  size_t drain();
  const std::string& id() const { return context_.id; }

 private:
  void accept(std::unique_ptr<platform::Stream> stream, const std::string& private_key);
  bool make_room();
  void tick();

  platform::Reactor reactor_;
  GatewayContext context_;
  std::list<std::shared_ptr<Connection>> connections_;  // Oldest first.
  size_t open_ = 0;
};

}  // namespace sparkd::daemon
