#include "core/assets/listing.h"

#include "core/assets/asset.h"
#include "core/text/url.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Listing, AnyPageGivesOnlySafeNamesAndRealHashes) {
  for_all(
      [] {
        const std::string page =
            fmt::format(R"([{{"type": "file", "size": {}, "oid": "{}", "path": "{}"}}])", text_from({"1", "-", "e9"}),
                        text_from({std::string(40, 'a'), "/.."}), text_from({"a", "/", ".", "..", "\\u0000", "\""}));
        v1::Manifest manifest;
        (void)add_tree_page(page, manifest);
        for (const v1::File& file : manifest.files()) {
          RC_ASSERT(file.hash() == std::string(40, 'a'));
          for (const char* odd : {"/../", "/./", "//"}) RC_ASSERT_FALSE(contains("/" + file.path() + "/", odd));
        }
      },
      100);
  for_all([](const std::string& noise) {
    RC_ASSERT(read_cached_tree(noise).empty());
    RC_ASSERT(std::ranges::all_of(read_shard_index(": \"" + noise + ".bin\""), is_safe_path));
  });
}

TEST(Listing, ReadsTheHubsHeaders) {
  EXPECT_EQ(next_page(R"(<https://h/a>; rel="prev", <https://h/b?c=1,2>; rel="next")"), "https://h/b?c=1,2");
  EXPECT_EQ(seconds_to_wait(R"("api";r=0;t=55)", "3"), 55);
  EXPECT_EQ(seconds_to_wait(R"("api";r=20;t=55)", "3"), 3);
  EXPECT_EQ(seconds_to_wait("", "99999"), 600);
  EXPECT_EQ(origin_of("HTTPS://Hub.example/a"), "https://hub.example");
  for (const char* other :
       {"https://hub.example.net/", "https://hub.example@other/", "https://hub.example:8/", "http://hub.example/"})
    EXPECT_NE(origin_of(other), "https://hub.example");
}

}  // namespace
}  // namespace sparkd::test
