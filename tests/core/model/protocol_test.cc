#include "core/model/protocol.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Versions, TheOlderSideIsNamed) {
  const PeerVersion first{"1.0", 1, 1};
  const PeerVersion second{"2.0", 2, 1};
  const PeerVersion third{"3.0", 3, 2};
  must(check_versions("n", first, second));
  must(check_versions("n", third, second));
  EXPECT_EQ(check_versions("n", first, third).error().remedy, "upgrade sparkd on n to 3.0");
  EXPECT_EQ(check_versions("n", third, first).error().remedy, "upgrade sparkd on the head to 3.0");
}

}  // namespace
}  // namespace sparkd::test
