#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "agent/rank/executor.h"

// A local rank's log: lines of "UNIX_NANOSECONDS TEXT" in the file `log`, and the ones before them in `log.1`.
namespace sparkd::agent {

class RankLogWriter {
 public:
  static constexpr size_t kLargestFile = 24 * platform::kMiB;

  explicit RankLogWriter(Path folder, size_t largest_file = kLargestFile)
      : folder_(std::move(folder)), largest_file_(largest_file) {}

  // What cannot be written is dropped: a full disk must not stop the engine.
  void write(std::string_view output);
  // Writes a last line that has no end.
  void finish();

 private:
  void store(const std::string& lines);

  Path folder_;
  size_t largest_file_;
  platform::Fd file_;
  size_t size_ = 0;
  std::string unfinished_;
};

Result<> clear_rank_log(const Path& folder);
// A follower goes on while `running` says so.
void read_rank_log(const Path& folder, const LogQuery& query, const std::function<bool()>& running, const LogSink& sink,
                   const std::stop_token& stop);

}  // namespace sparkd::agent
