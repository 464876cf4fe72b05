#include "daemon/gateway/exchange.h"

#include "daemon/gateway/headers.h"
#include "platform/clock.h"

namespace sparkd::daemon {

using platform::monotonic_time;
using Step = platform::HttpParser::Step;

namespace {

const char* error_of_status(unsigned status) {
  return status >= 500 ? "engine" : status >= 400 ? "engine_refused" : "";
}

// Some engines send the status 200 before they have looked at the request. Returns the data of a first event that is
// an error, or "".
std::string_view opening_error(std::string_view stream) {
  constexpr size_t kOpeningBytes = 48;
  if (!core::contains(stream.substr(0, kOpeningBytes), R"("error")")) return {};
  stream.remove_prefix(std::min(stream.find('{'), stream.size()));
  return stream.substr(0, stream.find('\n'));
}

}  // namespace

Exchange::Exchange(GatewayContext& context, Reply& reply, std::unique_ptr<Request> request,
                   std::shared_ptr<const core::Key> key, std::function<void()> on_done)
    : context_(context),
      reply_(reply),
      request_(std::move(request)),
      on_done_(std::move(on_done)),
      ticket_{request_->body.model(),
              monotonic_time(),
              std::move(key),
              conversation_of(request_->head, request_->body),
              request_->reservation.bytes(),
              request_->body.streams() && request_->operation.streams_events},
      place_(context.waiting.take_place(ticket_.key->priority)),
      record_{.key = ticket_.key->name,
              .path = request_->operation.path,
              .arrived_unix_ms = platform::unix_ms(),
              .repeated_ratio = context.prefixes.add(request_->body.prefix_marks())},
      own_events_(request_->operation.dialect),
      last_sent_(ticket_.arrived) {}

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
  if (refusal) return refuse(*refusal);
  if (ticket_.queued) {
    record_.wait_reason = ticket_.reason;
    return context_.waiting.add(place_, *this);
  }
  context_.waiting.remove(place_);
  send();
  record_.queue_seconds = seconds_so_far();
  record_.replica = ticket_.backend->replica;
}

void Exchange::send() {
  const core::Backend& backend = *ticket_.backend;
  const auto pieces = request_->body.rewritten(request_->adapter.adapt(request_->body, ticket_.model(), backend));
  size_t length = 0;
  for (const core::RequestBody::Piece& piece : pieces) length += piece.text().size();

  if (deliveries_ == 0) engine_ = context_.pool.take(backend.id);
  if (!engine_) engine_ = context_.reactor.connect(backend.url.host, backend.url.port, backend.url.tls);
  engine_->set_listener(*this);
  std::string small = head_for_engine(request_->head, request_->operation, request_->adapter.path(), backend,
                                      record_.key == core::kNoKey, length);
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
  reader_.reset();
  filter_.reset();
  withheld_.reset();
  last_received_ = monotonic_time();
  record_.lowered_limit = request_->adapter.has_lowered_limit();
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
  reader_.emplace(reply_.options.dialect, is_event_stream);
  if (request_->adapter.is_counting() || (head.status >= 400 && head.length <= kMaxWithheldBytes) ||
      (reply_.status() != 0 && !is_event_stream)) {
    withheld_.emplace();
    return;
  }
  if (is_event_stream && request_->adapter.asks_for_usage()) filter_.emplace();
  if (reply_.status() != 0) return;
  is_event_stream_ = is_event_stream;
  // A stream has no length, so that the gateway can add events to it and take one away.
  reply_.open(head.status, fields_for_client(head),
              head.status == 204 ? std::optional<uint64_t>(0)
              : is_event_stream  ? std::nullopt
                                 : head.length);
  if (!is_event_stream) request_.reset();
}

void Exchange::handle_body(std::string_view body, bool is_last) {
  if (withheld_) {
    *withheld_ += body.substr(0, kMaxWithheldBytes - withheld_->size());
    if (is_last) handle_withheld();
    return;
  }
  if (request_ && !body.empty()) {
    if (const std::string_view error = opening_error(body); !error.empty() && mend(400, error)) return;
  }
  pass_on(body, is_last);
}

void Exchange::handle_withheld() {
  const platform::HttpHead head = parser_->head();
  const std::string body = *std::exchange(withheld_, std::nullopt);
  release_engine(true);
  if ((head.status >= 400 || request_->adapter.is_counting()) && mend(head.status, body)) return;
  const unsigned status = head.status >= 400 ? head.status : 502;
  if (reply_.status() != 0) return refuse({status, error_of_status(status), core::message_in(body)});
  reply_.open(head.status, fields_for_client(head), body.size());
  reply_.add(body);
  reply_.end();
  finish(head.status, error_of_status(head.status));
}

// Acts on an error that the gateway can mend or explain. Returns false for any other.
bool Exchange::mend(unsigned status, std::string_view reply) {
  using enum core::Adapter::Verdict;
  const core::Adapter::Verdict verdict = request_->adapter.judge(status, reply);
  if (verdict == kPassOn) return false;
  release_engine(false);
  if (verdict == kSendAgain) {
    send();
    return true;
  }
  // Codex knows an overflow only as an event.
  if (ticket_.streams && reply_.options.dialect == core::Dialect::kResponses) open_stream();
  refuse(request_->adapter.overflow());
  return true;
}

// The client gets the bytes before they are scanned for the metrics.
void Exchange::pass_on(std::string_view body, bool is_last) {
  constexpr size_t kMaxBacklogBytes = size_t{64} * 1024;
  if (filter_) {
    reply_.add(filter_->feed(body));
    if (is_last) reply_.add(filter_->finish());
  } else {
    reply_.add(body);
  }
  is_last ? reply_.end() : reply_.flush();
  if (!body.empty()) {
    has_body_ = true;
    last_sent_ = last_received_;
    request_.reset();
  }
  reader_->feed(body);
  if (ticket_.streams && !record_.first_token_seconds && reader_->has_output()) {
    record_.first_token_seconds = seconds_so_far();
    context_.route_table.note_output(ticket_);
    context_.waiting.serve_soon();
  }
  if (!is_last) {
    if (reply_.backlog() > kMaxBacklogBytes) engine_->pause();
    return;
  }
  release_engine(true);
  const unsigned status = parser_->head().status;
  finish(status, status < 400 && reader_->has_error() ? "engine" : error_of_status(status));
}

void Exchange::release_engine(bool is_whole) {
  if (is_whole && engine_ && parser_->head().keep_alive && parser_->unread() == 0 && engine_->backlog() == 0)
    context_.pool.keep(ticket_.backend->id, std::move(engine_), last_received_);
  engine_.reset();
}

void Exchange::on_end(const std::string& error) {
  if (done_) return;
  const std::string why = error.empty() ? "it has closed the connection" : error;
  const bool never_connected = !engine_->has_connected();
  engine_.reset();
  if (reader_ && error.empty() && parser_->finish()) return handle_body("", true);
  deliveries_ += never_connected ? 0 : 1;
  if (!request_ || deliveries_ >= kMaxDeliveries) {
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
  constexpr Time kBriefPause{200};
  if (done_) return;
  const Time silence = now - last_received_;
  if (engine_ && !engine_->has_connected() && silence >= context_.limits.connect) {
    on_end("the connection has timed out");
  } else if (engine_ && silence >= context_.limits.silent_engine) {
    refuse({504, "engine_silent", fmt::format("the engine of {} has sent nothing for too long", ticket_.name)});
  } else if (!engine_ && !ticket_.queued && silence >= kBriefPause) {
    proceed();
  } else if (filter_ && silence >= kBriefPause) {
    add_to_stream(filter_->release());
  }
  if (done_ || !ticket_.streams || now - last_sent_ < context_.limits.keep_alive) return;
  last_sent_ = now;
  open_stream();
  if (is_between_events() && reply_.backlog() == 0 && !(reader_ && reader_->has_ended()))
    add_to_stream(own_events_.keep_alive(ticket_.queued ? ticket_.reason : "working", response_id()));
}

void Exchange::open_stream() {
  if (reply_.status() != 0) return;
  is_event_stream_ = true;
  reply_.open(200, {{"content-type", "text/event-stream; charset=utf-8"}, {"cache-control", "no-cache"}}, std::nullopt);
}

void Exchange::add_to_stream(std::string_view text) {
  if (text.empty()) return;
  reply_.add(text);
  reply_.flush();
}

void Exchange::on_client_drained() {
  if (engine_) engine_->resume();
}

void Exchange::refuse(const core::Refusal& refusal) {
  if (filter_) add_to_stream(filter_->finish());
  if (reply_.status() == 0) {
    reply_.refuse(refusal);
  } else if (is_between_events()) {
    reply_.add(own_events_.error(refusal, response_id()));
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
  if (ticket_.backend && !response_id().empty()) context_.route_table.note_reply_id(ticket_, response_id());
  context_.route_table.leave(ticket_);
  context_.waiting.remove(place_);
  if (!record_.replica.empty()) context_.waiting.serve_soon();
  record_.status = status;
  record_.error = error;
  record_.seconds = seconds_so_far();
  record_.asked_model = ticket_.name;
  record_.moved = ticket_.moved;
  if (ticket_.named) {
    record_.model = ticket_.named->first;
    record_.used_model = core::is_pattern(record_.model) ? ticket_.model().engine_name : record_.model;
    record_.queue_seconds = record_.queue_seconds.value_or(record_.seconds);
  }
  if (reader_) {
    record_.tokens = reader_->tokens();
    record_.ran_out_while_reasoning = reader_->ran_out_while_reasoning();
  }
  context_.route_table.record(std::move(record_));
  on_done_();
}

}  // namespace sparkd::daemon
