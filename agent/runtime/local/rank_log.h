#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "agent/runtime/executor.h"

// A local rank's log: lines of "UNIX_NANOSECONDS TEXT" in the file `log`, and older ones in `log.1`. The shim writes
// it, and any thread but the loop may read it.
namespace sparkd::agent {

class RankLogWriter {
 public:
  static constexpr size_t kMaxFileBytes = 24 * platform::kMiB;

  explicit RankLogWriter(Path folder, size_t max_file_bytes = kMaxFileBytes)
      : folder_(std::move(folder)), max_file_bytes_(max_file_bytes) {}

  // Output that cannot be written is dropped, since a full disk must not stop the engine.
  void write(std::string_view output);
  // Writes a last line that has no end.
  void finish();

 private:
  void store(const std::string& lines);

  Path folder_;
  size_t max_file_bytes_;
  platform::Fd file_;
  size_t size_ = 0;
  std::string unfinished_;
};

Result<> clear_rank_log(const Path& folder);
// With `query.follow`, reading goes on while `running` returns true.
void read_rank_log(const Path& folder, const LogQuery& query, const std::function<bool()>& running, const LogSink& sink,
                   const std::stop_token& stop);

}  // namespace sparkd::agent
