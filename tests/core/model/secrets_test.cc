#include "core/model/secrets.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(Masker, HidesASecretWhereverItsLineIsCut) {
  const std::string secret = "hf_0123456789abcdefghijklmnopqrstuvwxyz";
  const Masker mask({secret});
  for (size_t cut = 0; cut <= secret.size(); ++cut) {
    const std::string shown = mask.line("key=" + secret.substr(0, cut)) + " " + mask.line(secret.substr(cut) + ".");
    EXPECT_LE(replace_all(shown, kMask, "").size(), std::string_view("key= .").size() + 7) << shown;
  }
}

}  // namespace
}  // namespace sparkd::test
