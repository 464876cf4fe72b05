#pragma once

#include "daemon/gateway/exchange.h"

namespace sparkd::daemon {

// One client: reads its requests within the limits, and answers those that no engine is to see.
class Connection final : private platform::Stream::Listener, public std::enable_shared_from_this<Connection> {
 public:
  using Time = std::chrono::milliseconds;

  // With a `private_key`, that one alone is taken. `on_closed` must not destroy the connection.
  Connection(Site& site, std::unique_ptr<platform::Stream> stream, std::string private_key,
             std::function<void()> on_closed);

  void tick(Time now);
  void turn_away(const core::Refusal& refusal);
  void close();

  // It has a request that was let in, or a reply that is still to be sent.
  bool is_working() const { return state_ == State::kBody || state_ == State::kBusy || state_ == State::kSending; }

 private:
  enum class State : unsigned char { kIdle, kHead, kBody, kBusy, kSending, kLingering, kClosed };

  void on_data(std::string_view bytes) override;
  void on_end(const std::string& trouble) override;
  void on_drained() override;

  void enter(State state);
  void advance();
  std::optional<core::Refusal> take_head();
  std::optional<core::Refusal> check_body(const platform::HttpHead& head) const;
  std::optional<core::Refusal> take_body(std::string_view piece, bool is_last);
  std::optional<core::Refusal> list_models(const std::string& name);
  core::Refusal too_large() const;
  void finish_reply();

  Site& site_;
  std::unique_ptr<platform::Stream> stream_;
  const std::string private_key_;
  const std::function<void()> on_closed_;
  platform::HttpParser parser_{platform::HttpParser::Kind::kRequest};
  Reply reply_{*stream_};
  State state_ = State::kHead;
  Time since_;
  Time heard_{};
  std::pair<uint64_t, Time> progress_;  // How much had been sent when.
  std::string key_;
  std::unique_ptr<Request> request_;
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace sparkd::daemon
