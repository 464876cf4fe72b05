#include "daemon/gateway/exchange.h"

#include "daemon/gateway/headers.h"
#include "platform/clock.h"

namespace sparkd::daemon {

using platform::monotonic_time;
using Step = platform::HttpParser::Step;

Exchange::Exchange(GatewayContext& context, Reply& reply, std::unique_ptr<Request> request, std::string key,
                   std::function<void()> on_done)
    : context_(context),
      reply_(reply),
      request_(std::move(request)),
      streams_(request_->body.streams()),
      on_done_(std::move(on_done)),
      ticket_{request_->body.model(), monotonic_time()},
      record_{.key = std::move(key)},
      last_keep_alive_(ticket_.arrived) {}

Exchange::~Exchange() {
  constexpr unsigned kClientLeft = 499;  // This is nginx's code for it.
  on_done_ = [] {};
  if (done_) return;
  const bool whole = reader_ && reader_->has_ended();
  finish(whole ? reply_.status() : kClientLeft, whole && reader_->has_error() ? "engine" : "");
}

void Exchange::proceed() {
  if (done_ || engine_) return;
  if (context_.draining) return refuse({503, "shutting_down", "the gateway is shutting down; try again", 5});
  const std::optional<core::Refusal> refusal = context_.route_table.dispatch(ticket_);
  record_.model = ticket_.model ? ticket_.name : "";
  if (refusal) return refuse(*refusal);
  if (ticket_.backend) send();
}

void Exchange::send() {
  const core::Backend& backend = *ticket_.backend;
  const core::NamedModel& model = *ticket_.model;
  const bool has_name = backend.models.empty() || core::has(backend.models, model.engine_name);
  const auto pieces =
      request_->body.rewritten(has_name ? model.engine_name : backend.models.front(), model.defaults, model.forced);
  size_t length = 0;
  for (const core::RequestBody::Piece& piece : pieces) length += piece.text().size();

  if (deliveries_ == 0) engine_ = context_.pool.take(backend.id);
  if (!engine_) engine_ = context_.reactor.connect(backend.url.host, backend.url.port, backend.url.tls);
  engine_->set_listener(*this);
  std::string small =
      head_for_engine(request_->head, request_->operation, backend, record_.key == core::kNoKey, length);
  for (const core::RequestBody::Piece& piece : pieces) {
    if (piece.shared.size() <= context_.limits.small_body_bytes) {
      small += piece.text();
    } else {
      engine_->write(std::exchange(small, {}));
      engine_->write(piece.shared, request_->body.bytes());
    }
  }
  engine_->write(small);
  parser_.emplace(platform::HttpParser::Kind::kReply);
  last_received_ = monotonic_time();
  record_.queue_seconds = seconds_so_far();
}

void Exchange::on_data(std::string_view bytes) {
  parser_->feed(bytes);
  std::string body;
  Step step = parser_->step(body);
  for (; step == Step::kHead; step = parser_->step(body)) {
    if (parser_->head().status < 200) {
      parser_->restart();
    } else {
      handle_head(parser_->head());
    }
  }
  last_received_ = monotonic_time();
  if (reader_) handle_body(body, step == Step::kDone);
  if (step == Step::kMalformed || step == Step::kHeadTooLarge) {
    deliveries_ = kMaxDeliveries;
    on_end("what it sends is not HTTP");
  }
}

void Exchange::handle_head(const platform::HttpHead& head) {
  const bool is_event_stream = head.status == 200 && head.field("content-type").starts_with("text/event-stream");
  request_.reset();
  reader_.emplace(reply_.options.dialect, is_event_stream);
  if (reply_.status() == 0) {
    is_event_stream_ = is_event_stream && !head.length;
    reply_.open(head.status, fields_for_client(head), head.status == 204 ? std::optional<uint64_t>(0) : head.length);
  } else if (!is_event_stream) {
    unstreamed_body_.emplace();
  }
}

// The client gets the bytes before they are scanned for the metrics.
void Exchange::handle_body(std::string_view body, bool is_last) {
  constexpr size_t kMaxBacklogBytes = size_t{64} * 1024;
  const unsigned status = parser_->head().status;
  if (unstreamed_body_) {
    *unstreamed_body_ += body.substr(0, kMaxBacklogBytes - unstreamed_body_->size());
    if (is_last) refuse({status >= 400 ? status : 502, "engine", core::message_in(*unstreamed_body_)});
    return;
  }
  has_body_ = has_body_ || !body.empty();
  reply_.add(body);
  is_last ? reply_.end() : reply_.flush();
  reader_->feed(body);
  if (streams_ && !record_.first_token_seconds && reader_->has_output()) record_.first_token_seconds = seconds_so_far();
  if (!is_last) {
    if (reply_.backlog() > kMaxBacklogBytes) engine_->pause();
    return;
  }
  if (parser_->head().keep_alive && parser_->unread() == 0 && engine_ && engine_->backlog() == 0)
    context_.pool.keep(ticket_.backend->id, std::move(engine_), last_received_);
  finish(status, status >= 500 || (status < 400 && reader_->has_error()) ? "engine"
                 : status >= 400                                         ? "engine_refused"
                                                                         : "");
}

void Exchange::on_end(const std::string& error) {
  if (done_) return;
  const std::string why = error.empty() ? "it has closed the connection" : error;
  deliveries_ += engine_->has_connected() ? 1 : 0;
  const bool never_connected = !engine_->has_connected();
  engine_.reset();
  if (reader_ && error.empty() && parser_->finish()) return handle_body("", true);
  if (reader_ || deliveries_ >= kMaxDeliveries) {
    return refuse(
        {502, "engine_lost", fmt::format("the engine of {} broke off: {}; see `sparkd events`", ticket_.name, why)});
  }
  // A connection that was kept may only have been closed meanwhile, so it is a new one that shows what is wrong.
  if (never_connected) context_.route_table.eject(ticket_, why);
  record_.resent = deliveries_ > 0;
  context_.route_table.leave(ticket_);
  // An engine that is dying may still take a connection, and the controller needs a moment to hear of it.
  if (never_connected) return proceed();
  last_received_ = monotonic_time();
}

void Exchange::tick(Time now) {
  constexpr Time kBeforeResending{200};
  if (done_) return;
  if (engine_ && !engine_->has_connected() && now - last_received_ >= context_.limits.connect) {
    on_end("the connection has timed out");
  } else if (engine_ && now - last_received_ >= context_.limits.silent_engine) {
    refuse({504, "engine_silent", fmt::format("the engine of {} has sent nothing for too long", ticket_.name)});
  } else if (deliveries_ == 0 || now - last_received_ >= kBeforeResending) {
    proceed();
  }
  // Keep-alive comments go only ahead of the engine's first byte, so that its stream stays as it is.
  if (done_ || !streams_ || has_body_ || now - last_keep_alive_ < context_.limits.keep_alive) return;
  if (reply_.status() == 0) {
    is_event_stream_ = true;
    reply_.open(200, {{"content-type", "text/event-stream; charset=utf-8"}, {"cache-control", "no-cache"}},
                std::nullopt);
  }
  last_keep_alive_ = now;
  if (!is_event_stream_) return;
  reply_.add(fmt::format(": {}\n\n",
                         ticket_.queued ? core::replace_all(core::printable(ticket_.reason), "\n", " ") : "working"));
  reply_.flush();
}

void Exchange::on_client_drained() {
  if (engine_) engine_->resume();
}

void Exchange::refuse(const core::Refusal& refusal) {
  if (reply_.status() == 0) {
    reply_.refuse(refusal);
  } else if (is_event_stream_ && (!has_body_ || reader_->is_between_events())) {
    reply_.add(core::error_event(refusal, reply_.options.dialect));
    reply_.options.keep_alive = reply_.options.keep_alive && !has_body_;
    // Without its last chunk, even a client that knows no such event sees that the reply is cut short.
    has_body_ ? reply_.flush() : reply_.end();
  } else {
    reply_.options.keep_alive = false;
  }
  finish(refusal.status, refusal.code);
}

void Exchange::finish(unsigned status, const std::string& error) {
  done_ = true;
  engine_.reset();
  request_.reset();
  context_.route_table.leave(ticket_);
  record_.status = status;
  record_.error = error;
  if (!record_.queue_seconds && ticket_.model) record_.queue_seconds = seconds_so_far();
  if (reader_) {
    record_.prompt_tokens = reader_->prompt_tokens();
    record_.generated_tokens = reader_->generated_tokens();
    record_.ran_out_while_reasoning = reader_->ran_out_while_reasoning();
  }
  context_.route_table.record(record_);
  on_done_();
}

}  // namespace sparkd::daemon
