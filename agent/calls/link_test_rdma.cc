#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/calls/link_test.h"
#include "core/fabric/link_speed.h"
#include "platform/net.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPerftestTimeout = 30s;

std::string last_lines(const std::string& output) {
  core::Strings lines;
  for (const std::string& line : core::split(core::printable(output), '\n')) {
    if (!core::trim(line).empty() && !line.starts_with("---")) lines.emplace_back(core::trim(line).substr(0, 120));
  }
  lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 2));
  return core::join(lines, " / ");
}

}  // namespace

Result<v1::LinkReading> test_over_rdma(const v1::LinkTest& test, const OnListening& listening,
                                       const std::stop_token& stop) {
  const bool receives = test.port() == 0;
  const auto port = receives ? TRY(platform::try_bind({"0.0.0.0", 0})) : static_cast<uint16_t>(test.port());
  const core::Strings words = core::perftest_command(test, port);
  const platform::Fd output(::memfd_create("perftest", MFD_CLOEXEC));
  const platform::Fd errors(::memfd_create("perftest", MFD_CLOEXEC));
  platform::Spawn request = platform::from_path(words, -1, output.get());
  request.errors = errors.get();
  request.folder = "/";
  const pid_t child = TRY(platform::spawn(request));

  int status = 0;
  bool announced = !receives;
  for (const auto deadline = Clock::now() + kPerftestTimeout; ::waitpid(child, &status, WNOHANG) == 0;) {
    if (!announced && !platform::listening_sockets(port).empty()) {
      announced = true;
      listening(port);
    }
    if (platform::pause(stop, 10ms) && Clock::now() < deadline) continue;
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    return fail(fmt::format("{} has not ended within {} s", words.front(), kPerftestTimeout.count()),
                "run `sparkd doctor`");
  }
  v1::LinkReading reading;
  reading.set_lacks_program(platform::shell_status(status) == platform::kNotFound);
  const std::string text = platform::read_from_start(output);
  if (const std::optional<double> value = core::parse_perftest(test.kind(), text)) reading.set_value(*value);
  if (reading.has_value() && reading.value() == 0) return fail("no RDMA packet has arrived", "run `sparkd doctor`");
  if (reading.has_value() || reading.lacks_program()) return reading;
  return fail(fmt::format("{} has no result: {}", words.front(), last_lines(platform::read_from_start(errors))),
              "run `sparkd doctor`");
}

}  // namespace sparkd::agent
