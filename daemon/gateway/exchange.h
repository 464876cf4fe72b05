#pragma once

#include "core/gateway/adapter.h"
#include "core/gateway/reply_reader.h"
#include "core/gateway/usage_filter.h"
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
        adapter(to),
        reservation(context) {}

  const core::Operation& operation;
  const platform::HttpHead head;
  core::RequestBody body;
  core::Adapter adapter;
  BufferReservation reservation;
};

// Takes one request to an engine, and its reply back. The destructor cancels the engine's request. The gateway's thread
// owns it.
class Exchange final : private platform::Stream::Listener, public WaitingLine::Waiter {
 public:
  using Time = std::chrono::milliseconds;

  // `on_done` must not destroy the exchange.
  Exchange(GatewayContext& context, Reply& reply, std::unique_ptr<Request> request,
           std::shared_ptr<const core::Key> key, std::function<void()> on_done);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override;

  // Asks the route table for an engine, and sends the request if one is ready. Otherwise it joins the waiting line.
  void proceed() override;
  const RouteTable::Ticket& ticket() const override { return ticket_; }
  // Checks the timeouts, and keeps a silent stream alive. Call it a few times a second.
  void tick(Time now);
  void on_client_drained();

 private:
  using Clock = std::chrono::steady_clock;
  // A request that kills an engine must not go on to kill them all.
  static constexpr int kMaxDeliveries = 2;
  static constexpr size_t kMaxWithheldBytes = size_t{1} << 20U;

  void send();
  void on_data(std::string_view bytes) override;
  void on_end(const std::string& error) override;
  void on_drained() override {}
  void handle_head(const platform::HttpHead& head);
  void handle_body(std::string_view body, bool is_last);
  void handle_withheld();
  bool mend(unsigned status, std::string_view reply);
  void pass_on(std::string_view body, bool is_last);
  void release_engine(bool is_whole);
  void open_stream();
  void add_to_stream(std::string_view text);
  bool is_between_events() const { return is_event_stream_ && (!has_body_ || reader_->is_between_events()); }
  std::string response_id() const { return reader_ ? reader_->response_id() : ""; }
  void refuse(const core::Refusal& refusal);
  void finish(unsigned status, const std::string& error);
  double seconds_so_far() const { return std::chrono::duration<double>(Clock::now() - arrived_).count(); }

  GatewayContext& context_;
  Reply& reply_;
  std::unique_ptr<Request> request_;  // Kept until a part of the engine's reply has gone to the client.
  std::function<void()> on_done_;
  const Clock::time_point arrived_ = Clock::now();
  RouteTable::Ticket ticket_;
  const WaitingLine::Place place_;
  core::RequestRecord record_;
  core::OwnEvents own_events_;

  std::unique_ptr<platform::Stream> engine_;
  std::optional<platform::HttpParser> parser_;
  std::optional<core::ReplyReader> reader_;  // Set once the engine's head has come.
  std::optional<core::UsageFilter> filter_;
  // A reply that is read whole before the client gets anything: an error, a count of tokens, or one that is no stream
  // although the client has been promised one.
  std::optional<std::string> withheld_;
  Time last_received_{};
  Time last_sent_{};
  int deliveries_ = 0;
  bool is_event_stream_ = false;
  bool has_body_ = false;
  bool done_ = false;
};

}  // namespace sparkd::daemon
