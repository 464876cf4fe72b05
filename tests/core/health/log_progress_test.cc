#include "core/health/log_progress.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

TEST(LogProgress, IgnoresWhatAHungEngineStillPrints) {
  const std::vector<std::pair<const char*, const char*>> repeats{
      {"INFO 12-26 10:00:00 [a.py:1] Loading", "INFO 12-27 10:01:07 [a.py:1] Loading"},
      {"[2026-12-26 10:00:00,123] Loading it", "[2026-12-26 10:00:10,456] Loading it"},
      {"No available shared memory broadcast block found in 60 seconds",
       "No available shared memory broadcast block found in 120 seconds"},
      {"INFO Waiting for creating a placement group of specs for 10 seconds",
       "INFO Waiting for creating a placement group of specs for 30 seconds"},
      {"WARNING try 1 of request cmpl-0123456789abcdef0123", "WARNING try 2 of request cmpl-fedcba98765432100123"},
      {"(autoscaler +7s) No node", "(autoscaler +1m42s) No node"},
      {"shards: 3/47 [00:10<01:00, 1.2s/it]", "shards: 3/47 [00:20<02:00, 2.4s/it]"}};
  LogProgress news;
  for (const auto& [first, again] : repeats) {
    EXPECT_TRUE(news.is_progress(first)) << first;
    EXPECT_FALSE(news.is_progress(again)) << again;
  }
  for (const char* routine :
       {R"(INFO: 10.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 200 OK)",
        R"([GIN] | 200 | 1ms | GET      "/v1/models")",
        "Engine 000: Avg prompt throughput: 0.0 tokens/s, Running: 3 reqs", "Added request abc.", ""})
    EXPECT_FALSE(news.is_progress(routine)) << routine;
  EXPECT_TRUE(news.is_progress("shards: 4/47 [00:30<02:00, 2.4s/it]"));
}

TEST(LogProgress, ATracebackIsNoProgress) {
  for (const std::string prefix : {"", "(APIServer pid=7) ERROR 12-26 10:00:00 [serving.py:9] "}) {
    LogProgress news;
    for (const char* line :
         {"----------------------------------------",
          "Exception occurred during processing of request from ('127.0.0.1', 40312)",
          "Traceback (most recent call last):", R"(  File "<frozen runpy>", line 88, in _run_code)",
          R"(  File "/usr/lib/python3.11/socketserver.py", line 834, in write)", "    self._sock.sendall(b)",
          "    ~~~~~~~~~~^^^^^^^^^^^", "BrokenPipeError: [Errno 32] Broken pipe",
          "During handling of the above exception, another exception occurred:", "asyncio.exceptions.CancelledError"})
      EXPECT_FALSE(news.is_progress(prefix + line)) << prefix << line;
    EXPECT_TRUE(news.is_progress(prefix + "Compiling a graph"));
  }
}

TEST(LogProgress, NoLineIsProgressTwiceRunning) {
  for_all([] {
    LogProgress news;
    const std::string line = text_from({"a", " ", "12:00:01", "WARNING", "7", "\xff", "[", "]", "\x1b[0m", "GET /"});
    news.is_progress(line);
    RC_ASSERT(!news.is_progress(line));
  });
}

TEST(PartialLine, GrowsWithABarAndNotWithLinesWrittenInPieces) {
  PartialLine line;
  for (const auto now : {0s, 5s}) {
    for (const char* piece : {"WARNING", " ", "waiting", "\n"}) EXPECT_FALSE(line.grows(piece, now));
  }
  EXPECT_FALSE(line.grows("\r 1%", 6s));
  EXPECT_TRUE(line.grows("\r 2%", 7s));
}

}  // namespace
}  // namespace sparkd::test
