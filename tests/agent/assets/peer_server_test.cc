#include <fcntl.h>

#include <csignal>

#include "agent/assets/peer_client.h"
#include "agent/assets/peer_server.h"
#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace agent;
using namespace std::chrono_literals;

// A server that has the files `granted` and `other`, by those hashes.
class Peers : public ::testing::Test {
 protected:
  Peers() {
    (void)std::signal(SIGPIPE, SIG_IGN);
    folder.write("granted", "0123456789");
    folder.write("other", "not for them");
  }

  v1::Route grant(const std::string& key, const std::string& from) {
    v1::Call::Grant grant;
    v1::File& file = *grant.mutable_content()->mutable_wanted()->add_files();
    file.set_hash("granted");
    file.set_size(10);
    v1::Route route;
    route.mutable_pass()->set_ticket("ticket" + key + from);
    route.mutable_pass()->set_key(key);
    route.mutable_pass()->add_from(from);
    *grant.add_passes() = route.pass();
    route.set_endpoint(fmt::format("127.0.0.1:{}", must(server.grant(grant, true))));
    return route;
  }

  static Result<std::string> fetch(const v1::Route& route, const std::string& request) {
    v1::Offer offer;
    *offer.add_routes() = route;
    PeerClient link(offer, 0, {});
    TRY(link.request(request, 20s));
    std::string content;
    std::array<char, 4> room{};
    while (const size_t size = TRY(link.read(room))) content.append(room.data(), size);
    return content;
  }

  TempFolder folder;
  PeerServer server{{[this](const v1::AssetRequest& /*content*/, const v1::File& file) {
                       return platform::Fd(::open((folder / file.hash()).c_str(), O_RDONLY | O_CLOEXEC));
                     },
                     nullptr, [](size_t /*size*/, const std::stop_token& /*stop*/) {}}};
};

TEST_F(Peers, OnlyWhatWasGrantedIsServed) {
  for (const v1::Route& route : {grant("", "127.0.0.1"), grant("a key of some length", "")}) {
    EXPECT_EQ(must(fetch(route, "file granted 3")), "3456789");
    for (const char* request : {"file other 0", "file ../other 0", "image 0"})
      EXPECT_THAT(error_of(fetch(route, request)), HasSubstr("not granted"));
    EXPECT_THAT(error_of(fetch(route, "file granted -1")), HasSubstr("garbled"));
  }
}

TEST_F(Peers, OnlyThePeerWithThePassIsServed) {
  EXPECT_THAT(error_of(fetch(grant("", "127.0.0.2"), "file granted 0")), HasSubstr("not for 127.0.0.1"));
  v1::Route route = grant("a key of some length", "127.0.0.1");
  route.mutable_pass()->set_key("another key altogether");
  EXPECT_THAT(error_of(fetch(route, "file granted 0")), HasSubstr("TLS"));
  route.mutable_pass()->clear_key();
  EXPECT_FALSE(fetch(route, "file granted 0"));
  route.mutable_pass()->set_ticket("made up");
  EXPECT_THAT(error_of(fetch(route, "file granted 0")), HasSubstr("not valid"));
}

}  // namespace
}  // namespace sparkd::test
