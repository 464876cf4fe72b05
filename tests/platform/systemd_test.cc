#include "platform/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

TEST(Systemd, HearsOfTheStartTheWatchdogAndTheEnd) {
  const TempFolder folder;
  const platform::Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  (folder / "notify").native().copy(+address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto next = [&] {
    const bool came = platform::wait_readable(socket.get(), {}, std::chrono::seconds(10)) == platform::Wake::kReadable;
    return came ? platform::read_some(socket.get(), {}).value_or("") : "";
  };
  ::setenv("NOTIFY_SOCKET", +address.sun_path, 1);
  ::setenv("WATCHDOG_USEC", "400000", 1);
  ::unsetenv("WATCHDOG_PID");

  platform::notify_stopping();
  EXPECT_EQ(next(), "STOPPING=1");
  platform::Loop loop;
  platform::notify_ready(loop);
  EXPECT_EQ(next(), "READY=1");
  EXPECT_EQ(next(), "WATCHDOG=1");
  loop.stop();
  ::unsetenv("NOTIFY_SOCKET");
  ::unsetenv("WATCHDOG_USEC");
}

}  // namespace
}  // namespace sparkd::test
