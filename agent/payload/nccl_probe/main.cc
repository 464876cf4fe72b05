// Proves the fabric with a checked all-reduce. It runs inside engines' images, so it needs nothing but glibc 2.34: no
// C++ library, and no code of the project. The controller parses its last line.
#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "agent/payload/nccl_probe/all_reduce.h"
#include "agent/payload/nccl_probe/libraries.h"
#include "agent/payload/nccl_probe/nccl_log.h"
#include "agent/payload/nccl_probe/rendezvous.h"

namespace nccl_probe {
namespace {

constexpr int kMaxMebibytes = 128;
constexpr const char* kUsage =
    "usage: nccl-probe RANK RANKS ADDRESS PORT TAG MIB SECONDS\n"
    "Rank 0 listens at ADDRESS:PORT for the ranks that have its TAG. They sum MIB mebibytes, at most 128, within "
    "SECONDS.\n"
    "Exit status: 0 passed, 69 cannot run, 70 failed.\n";

// Returns -1 unless the text is a number in the range.
int number(const char* text, int lowest, int highest) {
  int value = -1;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), value);
  return error == std::errc() && *end == '\0' && value >= lowest && value <= highest ? value : -1;
}

class Probe {
 public:
  Probe(const Hello& hello, size_t bytes, int seconds)
      : seconds_(seconds), rendezvous_(hello), all_reduce_(api_, hello.rank, hello.ranks, bytes) {}

  // This method ends the process, since a step may still be stuck in NCCL.
  [[noreturn]] void run() {
    const Outcome loaded = load_libraries(api_, version_);
    Outcome agreed = rendezvous_.open(now_seconds() + (seconds_ / 3.0));
    if (!loaded.passed() && agreed.verdict == Verdict::kCannotRun) agreed = loaded;
    if (agreed.passed())
      agreed = step(Verdict::kCannotRun, [&] { return loaded.passed() ? all_reduce_.prepare() : loaded; });
    const UniqueId id = agreed.id;
    if (agreed.passed()) agreed = step(Verdict::kFailed, [&] { return all_reduce_.run(id); });
    print(agreed);
    rendezvous_.leave();
    ::_exit(static_cast<int>(agreed.verdict));
  }

 private:
  Outcome with_warning(const Outcome& own) const {
    const NcclLog::Text warning = own.passed() ? NcclLog::Text() : log_.first_warning();
    return warning[0] == '\0' ? own : outcome(own.verdict, "%.180s; NCCL says: %s", own.text.data(), warning.data());
  }

  // The work runs on a thread, which may outlive this call.
  template <typename Work>
  Outcome step(Verdict if_late, Work work) {
    struct Task {
      Probe* probe;
      Work work;
      std::array<int, 2> ends{};
    };
    static Task task{this, work};
    const auto perform = [](void*) -> void* {
      const Outcome done = task.probe->with_warning(task.work());
      ::send(task.ends[1], &done, sizeof done, MSG_NOSIGNAL);
      return nullptr;
    };
    pthread_t thread{};
    if (::socketpair(AF_UNIX, SOCK_STREAM, 0, task.ends.data()) != 0 ||
        ::pthread_create(&thread, nullptr, perform, nullptr) != 0)
      return rendezvous_.tell(outcome(Verdict::kCannotRun, "cannot start a thread: %s", std::strerror(errno)));
    Outcome agreed;
    if (rendezvous_.agree(task.ends[0], deadline_, agreed)) return agreed;
    return rendezvous_.tell(with_warning(outcome(if_late, "still %s after %d s", all_reduce_.doing(), seconds_)));
  }

  void print(const Outcome& agreed) const {
    const char* verdict = agreed.passed() ? "passed" : agreed.verdict == Verdict::kFailed ? "failed" : "cannot-run";
    std::printf("NCCL probe: %s", verdict);
    if (version_ > 0) std::printf(" version=%d.%d.%d", version_ / 10000, version_ / 100 % 100, version_ % 100);
    if (const NcclLog::Text transport = log_.transport(); transport[0] != '\0')
      std::printf(" transport=%s", transport.data());
    if (agreed.passed()) {
      std::printf(" latency_us=%.1f bus_gb_s=%.3f\n", all_reduce_.latency_seconds * 1e6,
                  all_reduce_.bus_bytes_per_second / 1e9);
    } else {
      std::printf(": %s\n", agreed.text.data());
    }
    (void)std::fflush(stdout);
  }

  const int seconds_;
  const double deadline_ = now_seconds() + seconds_;
  const NcclLog log_;
  Api api_;
  int version_ = 0;
  Rendezvous rendezvous_;
  AllReduce all_reduce_;
};

}  // namespace
}  // namespace nccl_probe

int main(int argc, char** argv) {
  using namespace nccl_probe;
  const auto word = [&](int index) { return argc == 8 ? argv[index] : ""; };
  Hello hello{.ranks = number(word(2), 1, kMaxRanks), .host = {.sin_family = AF_INET}};
  hello.rank = number(word(1), 0, hello.ranks - 1);
  const int port = number(word(4), 1, 65535);
  const int mebibytes = number(word(6), 1, kMaxMebibytes);
  const int seconds = number(word(7), 1, 3600);
  if (std::min({hello.rank, port, mebibytes, seconds}) < 0 ||
      ::inet_pton(AF_INET, word(3), &hello.host.sin_addr) != 1) {
    (void)std::fputs(kUsage, stderr);
    return 2;
  }
  hello.host.sin_port = htons(port);
  std::copy_n(word(5), std::min(std::strlen(word(5)), hello.tag.size()), hello.tag.begin());
  Probe(hello, static_cast<size_t>(mebibytes) << 20U, seconds).run();
}
