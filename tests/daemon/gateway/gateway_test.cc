// The gateway on loopback, between clients and an engine that are scripted byte by byte.
#include "daemon/gateway/gateway.h"

#include <sys/socket.h>

#include <thread>

#include "platform/crypto.h"
#include "platform/http_parser.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;
using platform::HttpParser;

constexpr const char* kStreamHead =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
constexpr const char* kEmptyReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}";
constexpr const char* kPlain = R"({"model":"m"})";
constexpr const char* kStreamed = R"({"model":"m","stream":true})";

std::string post(const std::string& body, const std::string& fields = "", const char* path = "/v1/completions") {
  return fmt::format("POST {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{}", path, fields, body.size(), body);
}

std::string chunk(const std::string& text) {
  return fmt::format("{:x}\r\n{}\r\n", text.size(), text);
}

// One end of a connection.
class End {
 public:
  End(platform::Fd connected, HttpParser::Kind kind)
      : socket(std::move(connected)), parser_(std::make_unique<HttpParser>(kind)) {}

  void send(std::string_view bytes) const { must(platform::write_all(socket.get(), bytes)); }

  // Reads until the message ends or holds `awaited`, or the peer has gone. Returns the body so far.
  const std::string& read(const std::string& awaited = "") {
    if (std::exchange(whole, false)) {
      parser_->restart();
      body_.clear();
    }
    while (awaited.empty() || !core::contains(body_, awaited)) {
      const HttpParser::Step step = parser_->step(body_);
      if (step == HttpParser::Step::kHead) head = parser_->head();
      whole = step == HttpParser::Step::kDone;
      if (whole || (step == HttpParser::Step::kMore && (awaited.empty() || !core::contains(body_, awaited)) && !fill()))
        break;
      if (step == HttpParser::Step::kMalformed) throw std::runtime_error("this is not HTTP");
    }
    return body_;
  }

  unsigned status() {
    read();
    return head.status;
  }

  bool is_closed() {
    while (fill()) {
    }
    return true;
  }

  platform::Fd socket;
  platform::HttpHead head;
  bool whole = false;

 private:
  bool fill() {
    if (platform::wait_readable(socket.get(), {}, 30s) != platform::Wake::kReadable)
      throw std::runtime_error("nothing comes");
    const std::optional<std::string> bytes = platform::read_some(socket.get(), {});
    if (bytes) parser_->feed(*bytes);
    return bytes.has_value();
  }

  std::unique_ptr<HttpParser> parser_;
  std::string body_;
};

constexpr size_t kMoreThanSocketsHold = 64 * platform::kMiB;

// Repeats the block until no more is taken, and returns how much was.
size_t flood(const End& end, std::string_view block) {
  size_t sent = 0;
  for (int stalls = 0; stalls < 20 && sent < kMoreThanSocketsHold;
       std::this_thread::sleep_for(stalls > 0 ? 10ms : 0ms)) {
    const std::string_view rest = block.substr(sent % block.size());
    const ssize_t count = ::send(end.socket.get(), rest.data(), rest.size(), MSG_DONTWAIT);
    stalls = count > 0 ? 0 : stalls + 1;
    sent += std::max<ssize_t>(count, 0);
  }
  return sent;
}

class Gateway : public ::testing::Test {
 protected:
  void SetUp() override {
    (void)::signal(SIGPIPE, SIG_IGN);
    routes.models["m"] = {"deployment", "m", "m"};
    routes.routes["m"] = {
        core::Route::State::kReady,
        {{"b", "b", must(core::parse_base_url(fmt::format("http://127.0.0.1:{}", listener.port))), "its-key"}},
        "",
        30s};
    route_table.set_routes(routes);
  }

  End client(const std::string& bytes) {
    if (!gateway) port = must(gateway.emplace(route_table, limits).listen({"127.0.0.1", 0}, std::nullopt));
    End end(must(platform::connect_tcp({"127.0.0.1", port}, 30s)), HttpParser::Kind::kReply);
    end.send(bytes);
    return end;
  }

  bool is_dialled(std::chrono::milliseconds timeout) const {
    return platform::wait_readable(listener.socket.get(), {}, timeout) == platform::Wake::kReadable;
  }

  End engine() const {
    if (!is_dialled(30s)) throw std::runtime_error("the engine is not dialled");
    return {platform::accept_tcp(listener).first, HttpParser::Kind::kRequest};
  }

  // The key's name is its text too.
  void add_key(const std::string& name, core::Key key = {}) {
    key.name = name;
    key.hash = platform::sha256_hex(name);
    routes.keys[key.hash] = key;
    route_table.set_routes(routes);
  }

  void take_engine_away() {
    core::Routes starting = routes;
    starting.routes["m"] = {core::Route::State::kStarting, {}, "m is starting", 30s};
    route_table.set_routes(starting);
  }

  const platform::Listener listener = must(platform::listen_tcp({"127.0.0.1", 0}));
  core::Routes routes;
  daemon::GatewayLimits limits;
  daemon::RouteTable route_table{[] {}};
  std::optional<daemon::Gateway> gateway;
  uint16_t port = 0;
};

TEST_F(Gateway, EachPieceOfAStreamArrivesBeforeTheNextIsSentAndUnchanged) {
  add_key("mine");
  End asking = client(post(kStreamed, "Authorization: Bearer mine\r\nX-Trace: 1\r\nAccept-Encoding: gzip\r\n",
                           "/v1/messages?beta=true"));
  End serving = engine();
  EXPECT_EQ(serving.read(), kStreamed);
  EXPECT_EQ(serving.head.target, "/v1/messages?beta=true");
  EXPECT_EQ(serving.head.field("authorization"), "Bearer its-key");
  EXPECT_EQ(serving.head.field("x-trace"), "1");
  EXPECT_EQ(serving.head.field("accept-encoding"), "");
  serving.send(kStreamHead);
  std::string all;
  for (const char* piece : {R"(data: {"tool_calls":[{"function":{"arguments":"{\"a\": \"\u00e9)", "\xc3",
                            "\xa9\"}}]}\r\n", "\r\n: x\n\n"}) {
    serving.send(chunk(piece));
    all += piece;
    EXPECT_EQ(asking.read(all), all);
  }
  serving.send("0\r\n\r\n");
  EXPECT_EQ(asking.read(), all);
  EXPECT_TRUE(asking.whole);
}

TEST_F(Gateway, AClientWithoutAKeyIsNotLentTheEngines) {
  for (const std::string sent : {"", "Bearer guess"}) {
    const End asking = client(post(kPlain, "Authorization: " + sent + "\r\n"));
    End serving = engine();
    serving.read();
    EXPECT_EQ(serving.head.field("authorization"), sent);
  }
}

TEST_F(Gateway, AnUploadGoesToTheModelThatItsFormNames) {
  const std::string form = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n" +
                           std::string(300'000, '\xff') +
                           "\r\n--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--b--\r\n";
  const End asking =
      client(post(form, "Content-Type: multipart/form-data; boundary=b\r\n", "/v1/audio/transcriptions"));
  End serving = engine();
  EXPECT_TRUE(serving.read() == form);
  EXPECT_EQ(serving.head.field("content-type"), "multipart/form-data; boundary=b");
}

TEST_F(Gateway, RequestsAreReadNoFasterThanTheyAreAnswered) {
  const End asking = client("");
  const std::string many = core::join(core::Strings(2000, "GET /v1/models HTTP/1.1\r\n\r\n"), "");
  EXPECT_LT(flood(asking, many), kMoreThanSocketsHold);
}

TEST_F(Gateway, PipelinedAndChunkedRequestsShareOneConnectionToTheEngine) {
  End asking = client(post(kPlain) + "POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" +
                      chunk(R"({"mod)") + chunk(R"(el":"m"})") + chunk(""));
  End serving = engine();
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(serving.read(), kPlain);
    serving.send(std::string("HTTP/1.1 100 Continue\r\n\r\n") + kEmptyReply);
    EXPECT_EQ(asking.read(), "{}");
  }
}

TEST_F(Gateway, APromptOfManyMegabytesPassesWhole) {
  const std::string body = fmt::format(R"({{"image":"{}","model":"m"}})", std::string(40 * platform::kMiB, 'A'));
  const End asking = client(post(body));
  EXPECT_TRUE(engine().read() == body);
}

TEST_F(Gateway, AClientThatDoesNotReadHoldsTheEngineBack) {
  End asking = client(post(kStreamed));
  End serving = engine();
  serving.read();
  serving.send(std::string(kStreamHead) + "40000000\r\n");
  const size_t sent = flood(serving, std::string(65536, 'x'));
  EXPECT_LT(sent, kMoreThanSocketsHold);
  serving.socket = {};
  EXPECT_EQ(asking.read().size(), sent);
}

TEST_F(Gateway, AClientThatLeavesEndsTheEnginesRequestOrItsWait) {
  std::optional<End> asking = client(post(kPlain));
  End serving = engine();
  serving.read();
  asking.reset();
  EXPECT_TRUE(serving.is_closed());
  take_engine_away();
  asking = client(post(kPlain));
  while (route_table.usage().of("m").waiting == 0) std::this_thread::yield();
  asking.reset();
  while (route_table.usage().of("m").waiting > 0) std::this_thread::yield();
  route_table.set_routes(routes);
  EXPECT_FALSE(is_dialled(300ms));
}

TEST_F(Gateway, ARequestIsSentOnceMoreOnlyWhileNoneOfItsReplyHasGoneOut) {
  End twice = client(post(kPlain));
  for (int round = 0; round < 2; ++round) EXPECT_EQ(engine().read(), kPlain);
  EXPECT_EQ(twice.status(), 502);

  End once = client(post(kStreamed));
  End serving = engine();
  serving.read();
  serving.send(kStreamHead + chunk("data: {}\n\n"));
  serving.socket = {};
  EXPECT_THAT(once.read(), AllOf(::testing::StartsWith("data: {}\n\ndata: {\"error\""), HasSubstr("engine_lost")));
  EXPECT_FALSE(once.whole);
  EXPECT_FALSE(is_dialled(500ms));
}

TEST_F(Gateway, AWaitingStreamGetsCommentsAndThenTheEnginesReplyOrItsError) {
  limits.keep_alive = 1ms;
  for (const bool refuses : {false, true}) {
    take_engine_away();
    End asking = client(post(kStreamed));
    EXPECT_THAT(asking.read("\n\n"), ::testing::StartsWith(": m is starting\n\n"));
    route_table.set_routes(routes);
    End serving = engine();
    serving.read();
    serving.send(refuses ? "HTTP/1.0 400 Bad\r\n\r\n{\"error\":{\"message\":\"too long\"}}"
                         : "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n");
    serving.socket = {};
    EXPECT_THAT(asking.read(), HasSubstr(refuses ? R"("message":"too long")" : "\n\ndata: 1\n\n"));
    EXPECT_TRUE(asking.whole);
  }
}

TEST_F(Gateway, EachProtocolIsKeptAliveAndToldOfAnErrorInItsOwnWay) {
  limits.keep_alive = 1ms;
  End messages = client(post(kStreamed, "", "/v1/messages"));
  const End silent = engine();
  EXPECT_THAT(messages.read("}\n\n"), HasSubstr("event: ping\ndata: {\"type\":\"ping\"}\n\n"));

  End responses = client(post(kStreamed, "", "/v1/responses"));
  End serving = engine();
  serving.read();
  const std::string waiting = responses.read("response.in_progress\"");
  EXPECT_LT(waiting.find("event: response.created"), waiting.find("event: response.in_progress"));
  serving.send(kStreamHead + chunk("data: {\"response\":{\"id\":\"its\"}}\n\n"));
  responses.read(R"("response":{"id":"its","object")");
  serving.socket = {};
  EXPECT_THAT(responses.read(),
              ::testing::ContainsRegex("event: response.failed\n.*\"id\":\"its\".*\"code\":\"engine_lost\""));
}

TEST_F(Gateway, NothingIsPutIntoTheMiddleOfAnEvent) {
  limits.keep_alive = 1ms;
  End asking = client(post(kStreamed, "", "/v1/messages"));
  End serving = engine();
  serving.read();
  serving.send(kStreamHead + chunk("data: {\"a\":\n"));
  std::this_thread::sleep_for(600ms);
  serving.send(chunk("data: 1}\n\n") + chunk(""));
  EXPECT_THAT(asking.read(), ::testing::EndsWith("data: {\"a\":\ndata: 1}\n\n"));
}

TEST_F(Gateway, AnOverflowInAStreamsFirstEventIsMendedToo) {
  End asking = client(post(R"({"model":"m","stream":true,"max_tokens":90})"));
  End refusing = engine();
  refusing.read();
  refusing.send(
      kStreamHead +
      chunk(R"(data: {"error": {"message": "maximum context length of 100 tokens: 40 tokens from the input"}})"
            "\n\n"));
  End serving = engine();
  EXPECT_THAT(serving.read(), HasSubstr(R"("max_tokens":59)"));
  serving.send(kStreamHead + chunk("data: 1\n\n") + chunk(""));
  EXPECT_EQ(asking.read(), "data: 1\n\n");
}

TEST_F(Gateway, AnyOtherErrorOfTheEnginesPassesAsItIs) {
  End asking = client(post(kPlain));
  End serving = engine();
  serving.read();
  serving.send("HTTP/1.1 418 x\r\nX-Own: 1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk("not ") + chunk("JSON") +
               chunk(""));
  EXPECT_EQ(asking.read(), "not JSON");
  EXPECT_EQ(asking.head.status, 418U);
  EXPECT_EQ(asking.head.field("x-own"), "1");
}

TEST_F(Gateway, EachRouteReachesItsPlaceAtTheEngine) {
  routes.routes["m"].backends[0].url.path = "/far/v1";
  route_table.set_routes(routes);
  for (const auto& [path, target] : {std::pair("/tokenize", "/far/tokenize"),
                                     {"/score", "/far/v1/score"},
                                     {"/v1/audio/speech", "/far/v1/audio/speech"},
                                     {"/v1/images/generations", "/far/v1/images/generations"}}) {
    const End asking = client(post(kPlain, "", path));
    End serving = engine();
    serving.read();
    EXPECT_EQ(serving.head.target, target);
  }
}

TEST_F(Gateway, RequestsBeyondAKeysLimitWaitAndGoInTheirOrder) {
  add_key("k", {.max_concurrent = 1});
  std::vector<End> asking;
  const auto body = [](size_t number) { return fmt::format(R"({{"model":"m","n":{}}})", number); };
  for (size_t number = 0; number < 4; ++number) {
    asking.push_back(client(post(body(number), "x-api-key: k\r\n")));
    while (route_table.usage().of("m").waiting + route_table.usage().of("m").in_flight <= number)
      std::this_thread::yield();
  }
  End serving = engine();
  for (size_t number = 0; number < 4; ++number) {
    EXPECT_EQ(serving.read(), body(number));
    EXPECT_FALSE(is_dialled(0ms));
    serving.send(kEmptyReply);
    EXPECT_EQ(asking[number].status(), 200U);
  }
}

TEST_F(Gateway, OnlyTheOriginsThatTheOwnerNamesMayAskAndRead) {
  const auto preflight = [&](const char* origin) {
    End asking =
        client(fmt::format("OPTIONS /v1/completions HTTP/1.1\r\nOrigin: {}\r\nAccess-Control-Request-Method: POST\r\n"
                           "Access-Control-Request-Headers: authorization\r\n\r\n",
                           origin));
    const unsigned status = asking.status();
    return fmt::format("{} {} {}", status, asking.head.field("access-control-allow-origin"),
                       asking.head.field("access-control-allow-headers"));
  };
  routes.cors_origins = {"https://page.example"};
  route_table.set_routes(routes);
  EXPECT_EQ(preflight("https://page.example"), "200 https://page.example authorization");
  EXPECT_EQ(preflight("https://page.example.other.example"), "403  ");
  for (const auto& [origin, allowed] :
       {std::pair("https://page.example", "https://page.example"), {"http://localhost:1", ""}}) {
    End asking = client(post(kPlain, fmt::format("Origin: {}\r\n", origin)));
    End serving = engine();
    serving.read();
    serving.send("HTTP/1.1 200 OK\r\nAccess-Control-Allow-Origin: *\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    EXPECT_EQ(asking.status(), 200U);
    EXPECT_EQ(asking.head.field("access-control-allow-origin"), allowed);
  }
  routes.cors_origins = {"*"};
  route_table.set_routes(routes);
  EXPECT_EQ(client(post(kPlain, "Origin: https://page.example\r\n")).status(), 401U);
}

TEST_F(Gateway, HealthNeedsNoKey) {
  add_key("k");
  EXPECT_THAT(client("GET /health HTTP/1.1\r\n\r\n").read(), HasSubstr(R"("status":"ok")"));
  EXPECT_EQ(client("GET / HTTP/1.1\r\n\r\n").status(), 401U);
}

TEST_F(Gateway, WhatIsMalformedOrTooLargeIsRefusedBeforeItHasAllArrived) {
  limits.body_bytes = platform::kMiB;
  const std::string line = "POST /v1/completions HTTP/1.1\r\n";
  const std::string chunked = line + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::pair<std::string, unsigned>> cases{
      {"\x16\x03\x01 hello\r\n\r\n", 400},
      {line + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
      {line + "Content-Length: 5\r\nContent-Length: 6\r\n\r\n", 400},
      {line + "Content-Length: 9999\r\n\r\nhello", 400},
      {line + "Content-Length: 99999999999\r\n\r\n", 413},
      {line + "Content-Encoding: gzip\r\n\r\n", 415},
      {line + "X: " + std::string(70000, 'x'), 431},
      {chunked + "1;" + std::string(70000, 'x'), 431},
      {chunked + chunk("{\"a\":\"" + std::string(3 * platform::kMiB, 'x')), 413},
      {"GET /v1/completions HTTP/1.1\r\n\r\n", 405},
      {post(kPlain, "", "/v1/completions/../../sleep"), 404},
      {post(kPlain, "Host: rebound.example\r\n"), 401},
      {post(kPlain, "Origin: http://page.example\r\n"), 401}};
  for (const auto& [bytes, status] : cases) EXPECT_EQ(client(bytes).status(), status) << bytes.substr(0, 90);
  EXPECT_FALSE(is_dialled(0ms));
}

TEST_F(Gateway, AClientOfHttp10GetsAStreamWithoutChunksThatEndsWithTheConnection) {
  End asking = client(core::replace_all(post(kStreamed, "Connection: keep-alive\r\n"), "HTTP/1.1", "HTTP/1.0"));
  End serving = engine();
  serving.read();
  serving.send(kStreamHead + chunk("data: 1\n\n") + chunk(""));
  EXPECT_EQ(asking.read(), "data: 1\n\n");
  EXPECT_FALSE(asking.head.chunked);
  EXPECT_FALSE(asking.head.keep_alive);
}

TEST_F(Gateway, OnceThereIsAKeyLoopbackNeedsItToo) {
  add_key("right");
  for (const auto& [field, status] :
       {std::pair("X: y", 401U), {"x-api-key: wrong", 401U}, {"authorization: bearer right", 200U}})
    EXPECT_EQ(client(fmt::format("GET /v1/models HTTP/1.1\r\n{}\r\n\r\n", field)).status(), status) << field;
}

TEST_F(Gateway, WhatIsSlowOrIdleIsEnded) {
  limits.head = limits.idle = limits.body_pause = 300ms;
  End head = client("POST /v1/comp");
  End body = client("POST /v1/completions HTTP/1.1\r\nContent-Length: 99\r\n\r\n{");
  End idle = client("GET /v1/models HTTP/1.1\r\n\r\n");
  EXPECT_THAT((std::vector{head.status(), body.status(), idle.status()}), ElementsAre(408, 408, 200));
  EXPECT_TRUE(idle.is_closed());
}

TEST_F(Gateway, ConnectionsThatOnlyHangOnMakeWayAndWorkingOnesDoNot) {
  limits.connections = 2;
  End first = client(post(kPlain));
  End serving = engine();
  std::vector<End> hanging;
  hanging.reserve(20);
  for (int count = 0; count < 20; ++count) hanging.push_back(client("POST "));
  const End second = client(post(kPlain));
  const End other = engine();
  EXPECT_EQ(client("").status(), 503);
  serving.read();
  serving.send(kEmptyReply);
  EXPECT_EQ(first.status(), 200);
}

TEST_F(Gateway, AnUploadThatTricklesMakesWayForOthers) {
  limits.buffered_bytes = 150'000;
  const std::string body = fmt::format(R"({{"model":"m","a":"{}"}})", std::string(100'000, 'x'));
  const std::string whole = post(body);
  End slow = client(whole.substr(0, whole.size() - 10));
  std::this_thread::sleep_for(100ms);
  const End prompt = client(whole);
  EXPECT_EQ(slow.status(), 429);
  EXPECT_EQ(engine().read(), body);
}

TEST_F(Gateway, LargeBodiesBeyondWhatItHoldsAreRefusedAndSmallOnesAreNot) {
  limits.buffered_bytes = 150'000;
  const std::string large = post(fmt::format(R"({{"model":"m","a":"{}"}})", std::string(100'000, 'x')));
  const End first = client(large);
  const End serving = engine();
  EXPECT_EQ(client(large).status(), 429);
  const End small = client(post(kPlain));
  EXPECT_EQ(engine().read(), kPlain);
}

}  // namespace
}  // namespace sparkd::test
