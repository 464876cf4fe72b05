#include "agent/assets/kernel_fetcher.h"

#include <csignal>

#include "agent/assets/peer_server.h"
#include "core/text/text.h"
#include "tests/support/folders.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace agent;
using namespace std::chrono_literals;

struct KernelNode {
  TempFolder home;
  HashCaches records{home / "records"};
  KernelStore store{home.path(), [this](const std::string& cache) { return home / cache; }, records};

  void compile(const std::string& path) const {
    std::filesystem::last_write_time(home.write(".triton/" + path, path),
                                     std::filesystem::file_time_type::clock::now() - 1h);
  }
  core::Strings files() const { return platform::ConfinedDir(home / ".triton").files("", 99); }
};

// A node that fetches the cache `.triton` from a peer's real server.
class KernelPeers : public ::testing::Test {
 protected:
  KernelPeers() {
    (void)std::signal(SIGPIPE, SIG_IGN);
    for (const char* path : {"a/1", "a/2", "b/1"}) peer.compile(path);
  }

  Result<v1::Sources> locate(const v1::AssetRequest& request, const std::stop_token& /*stop*/) {
    ++searches;
    v1::Call::Grant grant;
    *grant.mutable_content() = request;
    v1::Sources sources;
    v1::Route& route = *sources.add_offers()->add_routes();
    route.mutable_pass()->set_ticket("ticket");
    route.mutable_pass()->add_from("127.0.0.1");
    *grant.add_passes() = route.pass();
    route.set_endpoint(fmt::format("127.0.0.1:{}", must(server.grant(grant, true))));
    return sources;
  }

  void fetch() {
    v1::FetchRequest request;
    request.add_kernel_caches(".triton");
    v1::ImagePin image;
    image.set_identity("image");
    const AssetLocator locator{nullptr, std::bind_front(&KernelPeers::locate, this)};
    Claims fetching;
    TransferCounters counters;
    ProgressMeter meter;
    const auto warn = [&](const std::string& text) { warnings.push_back(text); };
    fetch_kernels({request, {}, locator, fetching, counters, meter, warn, no_limit, {}}, image, own.store);
  }

  static void no_limit(size_t /*size*/, const std::stop_token& /*stop*/) {}

  KernelNode own;
  KernelNode peer;
  int searches = 0;
  core::Strings warnings;
  std::function<v1::Manifest(const std::string&, const std::string&)> list =
      std::bind_front(&KernelStore::list, &peer.store);
  std::function<platform::Fd(const std::string&, const v1::File&)> open =
      std::bind_front(&KernelStore::open, &peer.store);
  PeerServer server{{nullptr, nullptr, no_limit, std::ref(list), std::ref(open)}};
};

TEST_F(KernelPeers, PeersAreAskedOnceAndAgainForAnEmptiedCache) {
  fetch();
  fetch();
  EXPECT_EQ(searches, 1);
  must(platform::remove_tree(own.home / ".triton"));
  own.home.write(".triton/.sparkd-incoming/a/left by a killed agent", "");
  fetch();
  EXPECT_THAT(own.files(), ElementsAre("a/1", "a/2", "b/1"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(KernelPeers, ACutCopyLeavesNothingButAWarning) {
  open = [&](const std::string& cache, const v1::File& file) {
    platform::Fd found = peer.store.open(cache, file);
    if (file.path() == "a/2") std::filesystem::resize_file(peer.home / ".triton/a/2", 1);
    return found;
  };
  fetch();
  EXPECT_THAT(platform::list_folder(own.home / ".triton"), IsEmpty());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("no compiled kernels were copied")));
}

TEST_F(KernelPeers, ACopyThatWouldFillTheDiskIsNotBegun) {
  list = [&](const std::string& cache, const std::string& image) {
    v1::Manifest listed = peer.store.list(cache, image);
    listed.mutable_files(0)->set_size(std::filesystem::space(own.home.path()).capacity);
    return listed;
  };
  fetch();
  EXPECT_THAT(own.files(), IsEmpty());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("too full")));
}

TEST_F(KernelPeers, AFileThatEitherNodeWritesMeanwhileIsLeftAlone) {
  open = [&](const std::string& cache, const v1::File& file) {
    if (file.path() == "a/2") peer.home.write(".triton/a/2", "rewritten");
    if (file.path() == "b/1") own.home.write(".triton/b/1", "its own");
    return peer.store.open(cache, file);
  };
  fetch();
  EXPECT_THAT(own.files(), ElementsAre("a/1", "b/1"));
  EXPECT_EQ(must(platform::read_file(own.home / ".triton/b/1")), "its own");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(KernelPeers, NoLinkLeadsOutOfACache) {
  const TempFolder elsewhere;
  must(platform::ConfinedDir(own.home / ".triton").link(elsewhere.path(), "a"));
  fetch();
  EXPECT_THAT(platform::list_folder(elsewhere.path()), IsEmpty());
  EXPECT_TRUE(platform::exists(own.home / ".triton/b/1"));

  must(platform::ConfinedDir(peer.home.path()).link(own.home / ".triton", ".linked"));
  EXPECT_THAT(peer.store.list(".linked", "image").files(), IsEmpty());
}

}  // namespace
}  // namespace sparkd::test
