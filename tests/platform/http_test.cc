#include <thread>

#include "platform/http_client.h"
#include "platform/http_parser.h"
#include "platform/net.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

TEST(HttpHead, IsWrittenWithItsFraming) {
  EXPECT_EQ(platform::serialize_head({.status = 404, .fields = {{"x-a", "b"}}, .length = 2}),
            "HTTP/1.1 404 Not Found\r\nx-a: b\r\nContent-Length: 2\r\nConnection: close\r\n\r\n");
  std::string text = platform::serialize_head({.method = "POST", .target = "/a", .keep_alive = true, .chunked = true});
  platform::append_chunk(text, "0123456789");
  platform::append_chunk(text, "");
  EXPECT_EQ(text, "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\na\r\n0123456789\r\n0\r\n\r\n");
}

TEST(HttpClient, PostsAFormAndHasTheHeadersBeforeTheBody) {
  const platform::Listener listener = must(platform::listen_tcp({"127.0.0.1", 0}));
  std::string received;
  std::jthread server([&](const std::stop_token& stop) {
    platform::wait_readable(listener.socket.get(), stop);
    const platform::Fd client = platform::accept_tcp(listener).first;
    while (!received.ends_with("--\r\n") && !stop.stop_requested())
      received += platform::read_some(client.get(), stop).value_or("");
    platform::write_until(client.get(), "HTTP/1.1 200 OK\r\nX-Tag:  a b \r\nContent-Length: 2\r\n\r\nok", stop);
  });
  std::string tag;
  const platform::HttpReply reply = must(platform::http({
      .method = "POST",
      .url = "http://127.0.0.1:" + std::to_string(listener.port),
      .timeout = std::chrono::seconds(10),
      .on_data = [](std::string_view /*piece*/) { return true; },
      .on_head = [&](const platform::HttpReply& head) { return !(tag = head.header("x-tag")).empty(); },
      .form = {{"file", "RIFF", "a.wav", "audio/wav"}},
  }));
  server.join();
  EXPECT_EQ(reply.status, 200);
  EXPECT_EQ(tag, "a b");
  EXPECT_THAT(received, AllOf(HasSubstr("multipart/form-data; boundary="),
                              HasSubstr("name=\"file\"; filename=\"a.wav\"\r\nContent-Type: audio/wav\r\n\r\nRIFF")));
}

}  // namespace
}  // namespace sparkd::test
