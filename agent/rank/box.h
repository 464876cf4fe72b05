#pragma once

#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// How far the entry script has come.
struct Progress {
  bool started = false;
  std::optional<int> step;  // The one that runs now, or that ended the script.
  std::set<int> resident;   // Steps that left a process behind.
  bool prepared = false;
  bool released = false;
};

using FetchBlob = std::function<Result<std::string>(const std::string& digest)>;

// The folder through which the agent and payload/entry.sh talk. Its files are described there.
class Box {
 public:
  explicit Box(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  Path script_file() const { return folder_ / "entry.sh"; }
  Path progress_file() const { return folder_ / "progress"; }
  Path release_pipe() const { return folder_ / "release"; }

  // Replaces the content, which no sandbox may be using. With `only`, the other steps are left out.
  Result<> pack(const std::string& attempt, const v1::RankSpec& spec, const std::optional<std::set<int>>& only,
                const FetchBlob& fetch) const;
  // Empty unless the box is whole.
  std::string attempt() const;
  int64_t packed_unix_ns() const;

  Progress progress() const;
  // Calls `done` at once and after each change, until it returns true. False if a stop came first.
  bool await(const std::function<bool(const Progress&)>& done, const std::stop_token& stop) const;
  // Returns once the script has taken the release, now or earlier. False if a stop came first.
  bool release(const v1::Release& release, const std::stop_token& stop) const;

 private:
  Path folder_;
};

}  // namespace sparkd::agent
