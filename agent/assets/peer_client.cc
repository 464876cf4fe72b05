#include "agent/assets/peer_client.h"

#include "agent/assets/peer_protocol.h"
#include "core/text/text.h"
#include "platform/net.h"

namespace sparkd::agent {

using namespace std::chrono_literals;

size_t best_routes(const v1::Offer& offer) {
  return offer.routes().empty() ? 0 : std::ranges::count(offer.routes(), offer.routes(0).kind(), &v1::Route::kind);
}

Failure PeerClient::copy_error(const std::string& cause) const {
  return unavailable(fmt::format("cannot copy from {}: {}", offer_.node(), cause),
                     fmt::format("check the network between the nodes, and that port {} is open", kPeerPort));
}

Result<std::string> PeerClient::read_line() {
  std::string line = TRY(wire_->read_line());
  if (line.starts_with('!')) return unavailable(line.substr(1));
  return line;
}

Result<> PeerClient::connect(const v1::Route& route) {
  platform::Fd socket = TRY(platform::connect_tcp(TRY(platform::parse_endpoint(route.endpoint())), 3s));
  wire_ = std::make_unique<platform::BlockingSocket>(std::move(socket), stop_);
  wire_->set_timeout(5s);
  TRY(wire_->write(fmt::format("{}{}\n", kPeerGreeting, route.pass().ticket())));
  if (TRY(read_line()) != "ok") return unavailable("another program answers at " + route.endpoint());
  return route.pass().key().empty() ? Result<>() : wire_->secure(route.pass().key(), false);
}

Result<> PeerClient::connect() {
  const size_t best = best_routes(offer_);
  std::string first;
  for (size_t index = 0; std::cmp_less(index, offer_.routes_size()) && !stop_.stop_requested(); ++index) {
    const Result<> made = connect(offer_.routes(static_cast<int>(index < best ? (index + number_) % best : index)));
    if (made && index >= best)
      fallback_warning_ = fmt::format("copying from {} by a slower route: {}", offer_.node(), first);
    if (made) return {};
    if (first.empty()) first = made.error().cause;
  }
  return copy_error(first);
}

Result<> PeerClient::request(const std::string& line, std::chrono::seconds timeout) {
  if (!wire_) TRY(connect());
  wire_->set_timeout(timeout);
  const Result<> sent = wire_->write(line + "\n");
  return sent ? sent : copy_error(sent.error().cause);
}

Result<size_t> PeerClient::read(std::span<char> buffer) {
  if (left_ == 0) {
    const Result<std::string> line = read_line();
    const int64_t size = line ? core::to_integer(*line).value_or(-1) : -1;
    if (size < 0) return copy_error(line ? "its reply is garbled" : line.error().cause);
    if (size == 0) return 0;
    left_ = static_cast<size_t>(size);
  }
  const Result<size_t> size = wire_->read(buffer.first(std::min(left_, buffer.size())));
  if (!size) return copy_error(size.error().cause);
  left_ -= *size;
  return *size;
}

}  // namespace sparkd::agent
