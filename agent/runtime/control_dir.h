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
  std::optional<int> step;      // The one that runs now, or that ended the script.
  std::set<int> resident;       // Steps that left a process behind.
  std::optional<int> forgiven;  // The status of the step that failed, in a forgiving box. `step` stays that one.
  bool prepared = false;
  bool released = false;
  std::optional<int> after;         // Of the steps after the probe, the one that runs or ran last.
  std::optional<int> after_status;  // Once they have ended.
};

// What the log and the status say while the step runs.
std::string label_of(const v1::Step& step);

using FetchBlob = std::function<Result<std::string>(const std::string& digest)>;

// The folder through which the agent and payload/entry.sh talk. Its files are described there.
class ControlDir {
 public:
  explicit ControlDir(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  Path script_file() const { return folder_ / "entry.sh"; }
  Path progress_file() const { return folder_ / "progress"; }
  Path release_pipe() const { return folder_ / "release"; }
  Path output_folder() const { return folder_ / "output"; }

  // Replaces the content, which no sandbox may be using. `variables` come before the spec's. With `only`, the other
  // steps are left out.
  Result<> pack(const std::string& attempt, const v1::RankSpec& spec, const std::vector<v1::Variable>& variables,
                const std::optional<std::set<int>>& only, const FetchBlob& fetch) const;
  // Empty unless the box is whole.
  std::string attempt() const;
  int64_t packed_unix_ns() const;

  Progress progress() const;
  // Calls `done` at once and after each change, until it returns true. False if a stop came first.
  bool await(const std::function<bool(const Progress&)>& done, const std::stop_token& stop) const;
  // Returns once the script has taken the release, now or earlier. False if a stop came first.
  bool release(const v1::Release& release, const std::stop_token& stop) const;

  // Returns once the steps after the probe have begun, now or earlier.
  bool begin_after(const std::stop_token& stop) const;

 private:
  bool deliver(const std::string& fields, const std::function<bool(const Progress&)>& taken,
               const std::stop_token& stop) const;

  Path folder_;
};

}  // namespace sparkd::agent
