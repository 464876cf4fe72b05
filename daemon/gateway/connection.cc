#include "daemon/gateway/connection.h"

#include "daemon/gateway/auth.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {

using core::Refusal;
using platform::HttpParser;
using platform::monotonic_time;

namespace {

Refusal no_room() {
  return {429, "queue_full", "the gateway holds too many large requests; try again later", 5};
}

}  // namespace

Connection::Connection(GatewayContext& context, std::unique_ptr<platform::Stream> stream, std::string private_key,
                       std::function<void()> on_closed)
    : context_(context),
      stream_(std::move(stream)),
      private_key_(std::move(private_key)),
      on_closed_(std::move(on_closed)),
      since_(monotonic_time()),
      progress_(0, since_) {
  stream_->set_listener(*this);
}

void Connection::enter(State state) {
  state_ = state;
  since_ = last_received_ = monotonic_time();
}

void Connection::close() {
  if (state_ == State::kClosed) return;
  state_ = State::kClosed;
  exchange_.reset();
  request_.reset();
  stream_.reset();
  on_closed_();
}

void Connection::on_end(const std::string& /*error*/) {
  close();
}

// Reading goes on while a request is served, since that is how a client is seen to leave.
void Connection::on_data(std::string_view bytes) {
  if (state_ == State::kLingering || (state_ == State::kSending && !reply_.options.keep_alive)) return;
  parser_.feed(bytes);
  if (state_ == State::kIdle) enter(State::kHead);
  if (state_ == State::kBody) last_received_ = monotonic_time();
  advance();
  if (state_ != State::kClosed && parser_.unread() > HttpParser::kMaxHeadBytes && is_working()) stream_->pause();
}

void Connection::advance() {
  while (state_ == State::kHead || state_ == State::kBody) {
    std::string body;
    const HttpParser::Step step = parser_.step(body);
    std::optional<Refusal> refusal;
    if (step == HttpParser::Step::kMalformed) {
      refusal = {400, "malformed", "this is not an HTTP/1.1 request"};
    } else if (step == HttpParser::Step::kHeadTooLarge) {
      refusal = {431, "too_large",
                 fmt::format("the headers are beyond the limit of {} KiB and {} fields",
                             HttpParser::kMaxHeadBytes / 1024, HttpParser::kMaxFields)};
    } else if (step == HttpParser::Step::kHead) {
      refusal = handle_head();
    } else if (state_ == State::kBody) {
      refusal = handle_body(body, step == HttpParser::Step::kDone);
    }
    if (refusal) return reject(*refusal);
    if (step == HttpParser::Step::kMore) return stream_->resume();
  }
}

std::optional<Refusal> Connection::handle_head() {
  platform::HttpHead& head = parser_.head();
  const std::string_view path = std::string_view(head.target).substr(0, head.target.find('?'));
  const core::Operation* operation = operation_ = core::find_operation(path);
  reply_.options = {operation != nullptr                      ? operation->dialect
                    : head.field("anthropic-version").empty() ? core::Dialect::kOpenAi
                                                              : core::Dialect::kAnthropic,
                    !head.is_http10, head.method != "HEAD", head.keep_alive && !context_.draining};
  const std::shared_ptr<const core::Routes> routes = context_.route_table.routes();
  reply_.options.origin = allowed_origin(head, *routes);
  // These need no key, and tell no more than a refusal would.
  if (head.method == "OPTIONS" && !head.field("access-control-request-method").empty()) return answer_preflight();
  if ((path == "/health" && head.method == "GET") || ((path == "/health" || path == "/") && head.method == "HEAD"))
    return answer({}, fmt::format(R"({{"status":"ok","id":"{}"}})", context_.id));
  const Result<std::shared_ptr<const core::Key>> key = find_key(head, routes);
  if (!key) return core::refusal_of(401, "invalid_api_key", key.error());
  key_ = *key;
  const std::optional<std::string> listed = operation != nullptr ? std::nullopt : core::model_in_path(path);
  if (operation == nullptr && !listed)
    return Refusal{404, "unknown_path",
                   fmt::format("the gateway has no page or route {}; /v1/models lists the models, and a client's base "
                               "URL ends in /v1 for OpenAI's API, and "
                               "before it for Anthropic's",
                               core::printable(path.substr(0, 200)))};
  if (head.method != (listed ? "GET" : "POST"))
    return Refusal{405, "wrong_method", fmt::format("this path takes only {}", listed ? "GET" : "POST")};
  if (listed) return list_models(*listed);
  if (std::optional<Refusal> refusal = check_body(head)) return refusal;
  if (!head.is_http10 && core::lower(head.field("expect")) == "100-continue")
    stream_->write(platform::serialize_head({.status = 100, .keep_alive = true}));
  request_ = std::make_unique<Request>(context_, *operation, std::move(head));
  request_->reservation.begin_upload([this] { reject(no_room()); });
  enter(State::kBody);
  return std::nullopt;
}

Result<std::shared_ptr<const core::Key>> Connection::find_key(const platform::HttpHead& head,
                                                              const std::shared_ptr<const core::Routes>& routes) const {
  if (private_key_.empty()) return authenticate(head, stream_->is_from_loopback(), routes);
  const auto is_private = [&](const std::string& it) {
    return platform::sha256_hex(it) == platform::sha256_hex(private_key_);
  };
  if (std::ranges::none_of(keys_in(head), is_private)) return fail("this port is the controller's own");
  return std::make_shared<const core::Key>(core::Key{core::kChatKey});
}

Refusal Connection::too_large() const {
  return {413, "too_large",
          fmt::format("the body is larger than the limit of {} MiB; send fewer or smaller files",
                      context_.limits.body_bytes >> 20U)};
}

std::optional<Refusal> Connection::check_body(const platform::HttpHead& head) const {
  const std::string_view framing = head.field("transfer-encoding");
  const std::string_view encoding = head.field("content-encoding");
  if ((!framing.empty() && core::lower(framing) != "chunked") || (!encoding.empty() && encoding != "identity"))
    return Refusal{415, "malformed", "the body is compressed; send it as it is"};
  if (head.length > context_.limits.body_bytes) return too_large();
  return std::nullopt;
}

std::optional<Refusal> Connection::list_models(const std::string& name) {
  const Result<std::string> list = core::model_list(*context_.route_table.routes(), *key_, name);
  if (!list) return core::refusal_of(404, "model_not_found", list.error());
  context_.route_table.record({.key = key_->name, .status = 200});
  return answer({}, *list);
}

std::optional<Refusal> Connection::answer_preflight() {
  if (!reply_.options.origin.empty()) return answer(preflight_fields(parser_.head()), "{}");
  return Refusal{403, "origin_not_allowed",
                 "this web page may not call the gateway; name it with `sparkd config set cors_origins ORIGIN`"};
}

// The request's body is not read, so the connection ends if there is one.
std::optional<Refusal> Connection::answer(platform::HttpFields fields, std::string_view json) {
  if (parser_.head().chunked || parser_.head().length > 0U) reply_.options.keep_alive = false;
  reply_.send_json(200, std::move(fields), json);
  finish_reply();
  return std::nullopt;
}

std::optional<Refusal> Connection::handle_body(std::string_view piece, bool is_last) {
  const bool has_room = request_->reservation.add(piece.size());
  if (request_->reservation.bytes() > context_.limits.body_bytes) return too_large();
  if (!has_room) return no_room();
  const Result<> parsed =
      request_->body.add(piece).and_then([&] { return is_last ? request_->body.finish() : Result<>(); });
  if (!parsed) return core::refusal_of(400, "malformed", parsed.error());
  if (!is_last) return std::nullopt;
  request_->reservation.end_upload();
  enter(State::kBusy);
  exchange_ = std::make_unique<Exchange>(context_, reply_, std::move(request_), key_, [this] { finish_reply(); });
  exchange_->proceed();
  return std::nullopt;
}

void Connection::reject(const Refusal& refusal) {
  reply_.options.keep_alive = false;
  reply_.refuse(refusal);
  // Strangers must not be able to fill the log of requests.
  const bool is_listed = operation_ != nullptr && (key_ || stream_->is_from_loopback());
  context_.route_table.record({.key = key_ ? key_->name : core::kNoKey,
                               .status = refusal.status,
                               .error = refusal.code,
                               .path = is_listed ? operation_->path : "",
                               .arrived_unix_ms = platform::unix_ms()});
  request_.reset();
  finish_reply();
}

// The next request is begun by the loop, so that one client's many cannot hold it.
void Connection::finish_reply() {
  enter(State::kSending);
  context_.reactor.post([self = shared_from_this()] { self->on_drained(); });
}

void Connection::on_drained() {
  if (state_ == State::kBusy) exchange_->on_client_drained();
  if (state_ != State::kSending || stream_->backlog() > 0) return;
  exchange_.reset();
  // Closing with input unread would reset the connection, and the client might never see the reply.
  if (!reply_.options.keep_alive || context_.draining) {
    enter(State::kLingering);
    stream_->resume();
    return stream_->finish();
  }
  key_.reset();
  operation_ = nullptr;
  parser_.restart();
  reply_.restart();
  if (parser_.unread() <= HttpParser::kMaxHeadBytes) stream_->resume();
  enter(parser_.unread() > 0 ? State::kHead : State::kIdle);
  advance();
}

void Connection::tick(Time now) {
  if (state_ == State::kClosed) return;
  const GatewayLimits& limits = context_.limits;
  const Time lasted = now - since_;
  if (stream_->backlog() == 0 || stream_->sent() != progress_.first) progress_ = {stream_->sent(), now};
  if (now - progress_.second >= limits.unread_reply || (state_ == State::kIdle && lasted >= limits.idle) ||
      (state_ == State::kLingering && lasted >= limits.linger))
    return close();
  if (state_ == State::kBusy) return exchange_->tick(now);
  if (state_ == State::kHead && lasted >= limits.head)
    return parser_.unread() == 0 ? close() : reject({408, "too_slow", "the headers did not arrive in time"});
  if (state_ != State::kBody) return;
  const Time allowed = limits.body_pause + Time(1000 * request_->reservation.bytes() / limits.body_bytes_per_second);
  if (now - last_received_ >= limits.body_pause || lasted >= allowed)
    reject({408, "too_slow", "the body did not arrive in time"});
}

}  // namespace sparkd::daemon
