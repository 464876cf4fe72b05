#pragma once

#include "core/gateway/reply_reader.h"
#include "core/gateway/request_body.h"
#include "daemon/gateway/context.h"
#include "daemon/gateway/reply.h"
#include "platform/http_parser.h"

namespace sparkd::daemon {

// A client's request, kept until an engine has begun to answer it.
struct Request {
  Request(GatewayContext& context, const core::Operation& to, platform::HttpHead with)
      : operation(to),
        head(std::move(with)),
        body(head.field("content-type"), head.length.value_or(0)),
        reservation(context) {}

  const core::Operation& operation;
  const platform::HttpHead head;
  core::RequestBody body;
  BufferReservation reservation;
};

// Takes one request to an engine, and its reply back. The destructor cancels the engine's request. The gateway's thread
// owns it.
class Exchange final : private platform::Stream::Listener {
 public:
  using Time = std::chrono::milliseconds;

  // `on_done` must not destroy the exchange.
  Exchange(GatewayContext& context, Reply& reply, std::unique_ptr<Request> request, std::string key,
           std::function<void()> on_done);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override;

  // Asks the route table for an engine, and sends the request if one is ready.
  void proceed();
  // Checks the timeouts and asks again for an engine. Call it a few times a second, and when the routes have changed.
  void tick(Time now);
  void on_client_drained();

 private:
  using Clock = std::chrono::steady_clock;
  // A request that kills an engine must not go on to kill them all.
  static constexpr int kMaxDeliveries = 2;

  void send();
  void on_data(std::string_view bytes) override;
  void on_end(const std::string& error) override;
  void on_drained() override {}
  void handle_head(const platform::HttpHead& head);
  void handle_body(std::string_view body, bool is_last);
  void refuse(const core::Refusal& refusal);
  void finish(unsigned status, const std::string& error);
  double seconds_so_far() const { return std::chrono::duration<double>(Clock::now() - arrived_).count(); }

  GatewayContext& context_;
  Reply& reply_;
  std::unique_ptr<Request> request_;
  const bool streams_;
  std::function<void()> on_done_;
  const Clock::time_point arrived_ = Clock::now();
  RouteTable::Ticket ticket_;
  core::RequestRecord record_;

  std::unique_ptr<platform::Stream> engine_;
  std::optional<platform::HttpParser> parser_;
  std::optional<core::ReplyReader> reader_;  // Set once the engine's head has come.
  // An engine's reply that cannot be passed on, since the client has already been promised a stream.
  std::optional<std::string> unstreamed_body_;
  Time last_received_{};
  Time last_keep_alive_{};
  int deliveries_ = 0;
  bool is_event_stream_ = false;
  bool has_body_ = false;
  bool done_ = false;
};

}  // namespace sparkd::daemon
