#include "platform/net.h"

#include "platform/http_client.h"
#include "platform/http_server.h"
#include "platform/process.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace platform;

TEST(Endpoint, TakesAnAddressAndAPort) {
  EXPECT_EQ(must(parse_endpoint("localhost:80")).text(), "127.0.0.1:80");
  EXPECT_EQ(must(parse_endpoint(":7433")).text(), "0.0.0.0:7433");
  for (const char* wrong :
       {"", "80", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1", "1.2.3:4", "127.0.0.1:80x"}) {
    EXPECT_FALSE(parse_endpoint(wrong)) << wrong;
  }
}

TEST(Http, ServesPagesAndHoldsItsPort) {
  const auto server = must(HttpServer::start({"127.0.0.1", 0}, [](const WebRequest& request) {
    return WebResponse{"text/plain", request.authorization + request.body + "hello",
                       request.path == "/a" && request.from_loopback ? 200U : 404U};
  }));
  const std::string base = fmt::format("http://127.0.0.1:{}", server->port());
  EXPECT_EQ(must(http({.url = base + "/a?query"})).body, "hello");
  EXPECT_EQ(must(http({.url = base + "/a", .headers = {"Authorization: x"}})).body, "xhello");
  EXPECT_EQ(must(http({.url = base + "/b"})).status, 404);
  EXPECT_EQ(must(http({.method = "POST", .url = base + "/a", .body = "y"})).body, "yhello");
  EXPECT_TRUE(port_in_use(server->port()));
  EXPECT_FALSE(try_bind({"127.0.0.1", server->port()}));
}

TEST(Process, APidWithAnotherStartTimeIsAnotherProcess) {
  const ProcessInfo self = process_info(::getpid()).value();
  EXPECT_TRUE(open_process(self.pid, self.start_ticks));
  EXPECT_FALSE(open_process(self.pid, self.start_ticks + 1));
}

}  // namespace
}  // namespace sparkd::test
