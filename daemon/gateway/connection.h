#pragma once

#include "daemon/gateway/exchange.h"

namespace sparkd::daemon {

// One client's connection. It reads requests within the limits, and itself answers those that no engine is to see. The
// gateway's thread owns it.
class Connection final : private platform::Stream::Listener, public std::enable_shared_from_this<Connection> {
 public:
  using Time = std::chrono::milliseconds;

  // If `private_key` is given, no other key is accepted. `on_closed` must not destroy the connection.
  Connection(GatewayContext& context, std::unique_ptr<platform::Stream> stream, std::string private_key,
             std::function<void()> on_closed);

  void tick(Time now);
  void reject(const core::Refusal& refusal);
  void close();

  // Returns whether a request has been accepted whose reply has not all been sent.
  bool is_working() const { return state_ == State::kBody || state_ == State::kBusy || state_ == State::kSending; }

 private:
  enum class State : unsigned char { kIdle, kHead, kBody, kBusy, kSending, kLingering, kClosed };

  void on_data(std::string_view bytes) override;
  void on_end(const std::string& error) override;
  void on_drained() override;

  void enter(State state);
  void advance();
  std::optional<core::Refusal> handle_head();
  Result<std::shared_ptr<const core::Key>> find_key(const platform::HttpHead& head,
                                                    const std::shared_ptr<const core::Routes>& routes) const;
  std::optional<core::Refusal> check_body(const platform::HttpHead& head) const;
  std::optional<core::Refusal> handle_body(std::string_view piece, bool is_last);
  std::optional<core::Refusal> list_models(const std::string& name);
  std::optional<core::Refusal> answer_preflight();
  std::optional<core::Refusal> answer(platform::HttpFields fields, std::string_view json);
  core::Refusal too_large() const;
  void finish_reply();

  GatewayContext& context_;
  std::unique_ptr<platform::Stream> stream_;
  const std::string private_key_;
  const std::function<void()> on_closed_;
  platform::HttpParser parser_{platform::HttpParser::Kind::kRequest};
  Reply reply_{*stream_};
  State state_ = State::kHead;
  Time since_;
  Time last_received_{};
  std::pair<uint64_t, Time> progress_;  // The bytes sent so far, and when that count last grew.
  std::shared_ptr<const core::Key> key_;
  const core::Operation* operation_ = nullptr;
  std::unique_ptr<Request> request_;
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace sparkd::daemon
