#include "daemon/gateway/gateway.h"

#include "daemon/gateway/connection.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

// Each connection may need a second descriptor for its engine, and the controller needs some too.
GatewayLimits within_descriptors(GatewayLimits limits) {
  constexpr size_t kReserved = 512;
  limits.connections =
      std::min(limits.connections, (std::max(platform::raise_descriptor_limit(), 2 * kReserved) - kReserved) / 2);
  return limits;
}

}  // namespace

Gateway::Gateway(RouteTable& route_table, GatewayLimits limits)
    : context_{within_descriptors(limits), route_table, reactor_, platform::random_hex(8)} {
  reactor_.post([this] { reactor_.every(std::chrono::milliseconds(250), [this] { tick(); }); });
  route_table.on_routes([this] { reactor_.post([this] { tick(); }); });
}

Gateway::~Gateway() {
  context_.route_table.on_routes({});
  reactor_.stop();
  for (const auto& connection : connections_) connection->close();
}

Result<uint16_t> Gateway::listen(const platform::Endpoint& endpoint, const std::optional<platform::TlsFiles>& tls,
                                 const std::string& private_key) {
  return reactor_.call([&] {
    return reactor_.listen(endpoint, tls, [this, private_key](std::unique_ptr<platform::Stream> stream) {
      accept(std::move(stream), private_key);
    });
  });
}

// Closes the oldest idle connections, so that a client who only holds them open keeps nobody out.
bool Gateway::make_room() {
  for (auto it = connections_.begin(); open_ >= context_.limits.connections && it != connections_.end(); ++it) {
    if (!(*it)->is_working()) (*it)->close();
  }
  return open_ < context_.limits.connections;
}

void Gateway::accept(std::unique_ptr<platform::Stream> stream, const std::string& private_key) {
  const bool has_room = make_room();
  const auto place = connections_.emplace(connections_.end());
  *place = std::make_shared<Connection>(context_, std::move(stream), private_key, [this, place] {
    context_.route_table.set_connections(--open_);
    reactor_.post([this, place] { connections_.erase(place); });
  });
  context_.route_table.set_connections(++open_);
  if (!has_room)
    (*place)->reject({503, "too_many_connections",
                      fmt::format("the gateway serves {} requests, which is its limit; try again later",
                                  context_.limits.connections),
                      5});
}

void Gateway::tick() {
  context_.waiting.serve_all();
  const auto now = platform::monotonic_time();
  for (const auto& connection : connections_) connection->tick(now);
  context_.pool.sweep(now);
}

size_t Gateway::drain() {
  return reactor_.call([this] {
    context_.draining = true;
    reactor_.stop_listening();
    tick();
    return static_cast<size_t>(std::ranges::count_if(connections_, &Connection::is_working));
  });
}

}  // namespace sparkd::daemon
