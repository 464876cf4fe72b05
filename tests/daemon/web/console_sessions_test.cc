#include "daemon/web/console_sessions.h"

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using daemon::ConsoleSessions;

std::string new_link(ConsoleSessions& sessions, int64_t unix_ms) {
  v1::LinkRequest request;
  request.set_ttl_seconds(600);
  return must(sessions.create_link(request, "ada", {}, unix_ms)).secret;
}

TEST(ConsoleSessions, LastAWeekFromTheSignIn) {
  const TempFolder folder;
  ConsoleSessions sessions(folder.path());
  const std::string link = new_link(sessions, 0);
  EXPECT_FALSE(sessions.sign_in(link, {}, 600'000));
  const std::string secret = must(sessions.sign_in(link, {}, 1000)).secret;
  EXPECT_FALSE(sessions.find(link, 1000));
  EXPECT_FALSE(sessions.sign_in(secret, {}, 2000));
  const int64_t end = 1000 + std::chrono::milliseconds(ConsoleSessions::kLifetime).count();
  EXPECT_TRUE(sessions.find(secret, end - 1));
  EXPECT_FALSE(sessions.find(secret, end));
  EXPECT_EQ(sessions.list(end - 1).sessions(0).secret_hash(), "");
  EXPECT_TRUE(sessions.list(end).sessions().empty());
  EXPECT_TRUE(platform::list_folder(folder / "sessions").empty());
}

TEST(ConsoleSessions, ManyLinksDisplaceTheOldestLinkAndNoSession) {
  const TempFolder folder;
  ConsoleSessions sessions(folder.path());
  const std::string secret = must(sessions.sign_in(new_link(sessions, 0), {}, 0)).secret;
  const std::string oldest = new_link(sessions, 1);
  const std::string next = new_link(sessions, 2);
  for (size_t count = 3; count <= ConsoleSessions::kMaxSessions; ++count) new_link(sessions, 3);
  EXPECT_TRUE(sessions.find(secret, 4));
  EXPECT_FALSE(sessions.find(oldest, 4));
  EXPECT_TRUE(sessions.find(next, 4));
}

}  // namespace
}  // namespace sparkd::test
