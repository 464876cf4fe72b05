#pragma once

#include <list>
#include <map>

#include "platform/reactor.h"

namespace sparkd::daemon {

// Keeps idle connections to engines for the next request. The gateway's thread owns it.
class ConnectionPool {
 public:
  // Engines close an idle connection after five seconds, which could cross a request on its way.
  static constexpr std::chrono::seconds kMaxIdleTime{3};

  // Returns the backend's most recently used connection, or null.
  std::unique_ptr<platform::Stream> take(const std::string& backend);
  void keep(const std::string& backend, std::unique_ptr<platform::Stream> stream, std::chrono::milliseconds now);
  void sweep(std::chrono::milliseconds now);

 private:
  struct Idle final : platform::Stream::Listener {
    void on_data(std::string_view /*bytes*/) override { stream.reset(); }
    void on_end(const std::string& /*error*/) override { stream.reset(); }
    void on_drained() override {}

    std::unique_ptr<platform::Stream> stream;
    std::chrono::milliseconds since{};
  };

  std::map<std::string, std::list<Idle>> idle_;
};

}  // namespace sparkd::daemon
