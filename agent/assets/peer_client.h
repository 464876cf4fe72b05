#pragma once

#include <memory>

#include "platform/blocking_socket.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::agent {

// One connection to a peer's PeerServer, for one thread. Every error is kUnavailable, and ends the connection's use.
class PeerClient {
 public:
  // `number` spreads connections over the best routes. Each connection falls back on the other routes.
  PeerClient(v1::Offer offer, size_t number, std::stop_token stop)
      : offer_(std::move(offer)), number_(number), stop_(std::move(stop)) {}

  Result<> request(const std::string& line, std::chrono::seconds timeout);
  // Returns 0 at the reply's end.
  Result<size_t> read(std::span<char> buffer);
  // Says why a slower route is in use, if one is.
  const std::string& fallback_warning() const { return fallback_warning_; }

 private:
  Result<> connect();
  Result<> connect(const v1::Route& route);
  Result<std::string> read_line();
  Failure copy_error(const std::string& cause) const;

  const v1::Offer offer_;
  const size_t number_;
  const std::stop_token stop_;
  std::unique_ptr<platform::BlockingSocket> wire_;
  size_t left_ = 0;  // The unread bytes of the current chunk.
  std::string fallback_warning_;
};

// Counts the offer's routes of the best kind.
size_t best_routes(const v1::Offer& offer);

}  // namespace sparkd::agent
