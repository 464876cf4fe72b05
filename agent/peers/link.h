#pragma once

#include <memory>

#include "platform/wire.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::agent {

// One stream from a peer. Every error is of kind kUnavailable, and ends the link's use.
class PeerLink {
 public:
  // Links of different numbers take different ones of the best routes. Each falls back on the others.
  PeerLink(v1::Offer offer, size_t number, std::stop_token stop)
      : offer_(std::move(offer)), number_(number), stop_(std::move(stop)) {}

  Result<> ask(const std::string& request, std::chrono::seconds patience);
  // 0 at the reply's end.
  Result<size_t> read(std::span<char> room);
  // Why the best kind of route is not the one in use. Else nothing.
  const std::string& detour() const { return detour_; }

 private:
  Result<> connect();
  Result<> connect(const v1::Route& route);
  Result<std::string> read_line();
  Failure trouble(const std::string& cause) const;

  const v1::Offer offer_;
  const size_t number_;
  const std::stop_token stop_;
  std::unique_ptr<platform::Wire> wire_;
  size_t left_ = 0;  // Of the current piece.
  std::string detour_;
};

// How many routes are of the best kind.
size_t best_routes(const v1::Offer& offer);

}  // namespace sparkd::agent
