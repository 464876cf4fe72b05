#include "agent/runtime/docker/layer_filter.h"

#include "platform/archive.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace agent;

// As Docker 25 and later write it. The end-to-end tests have the older form.
TEST(LayerFilter, LeavesOutTheFirstLayersHoweverTheStreamIsCut) {
  platform::Tree tree;
  for (const char* name : {"blobs/sha256/a", "blobs/sha256/b", "blobs/sha256/c", "manifest.json"})
    tree[name].content = std::string(700, 'x');
  tree[std::string(300, 'l')].content = "with an extended header";
  const std::string archive = must(platform::pack(tree));
  tree = must(platform::unpack(archive));
  ASSERT_EQ(tree.erase("blobs/sha256/b"), 1);
  for_all(
      [&] {
        std::string passed;
        LayerFilter filter({"sha256:a", "sha256:b", "sha256:c", "sha256:a"}, 2,
                           [&](std::string_view data) { return !passed.append(data).empty(); });
        const size_t step = *rc::gen::inRange<size_t>(1, 2000);
        for (size_t at = 0; at < archive.size(); at += step) filter.feed(std::string_view(archive).substr(at, step));
        RC_ASSERT((must(platform::unpack(passed)) == tree));
      },
      50);
}

}  // namespace
}  // namespace sparkd::test
