#pragma once

#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "agent/payload/entry/protocol.h"
#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// How far a rank's entrypoint has come.
struct Progress {
  bool started = false;
  std::optional<int> step;      // The step that runs now, or that has failed.
  std::set<int> resident;       // The steps that left a process behind.
  std::optional<int> forgiven;  // The exit status of `step`, if it failed and the spec is forgiving.
  std::string engine_version;
  std::vector<std::string> unmet_needs;
  bool prepared = false;
  std::optional<v1::Parking> parking;
  bool released = false;
  std::optional<int> post_step;    // The post step that runs now, or that ran last.
  std::optional<int> post_status;  // The last post step's exit status, once they have ended.
};

// Returns what the log and the status say while the step runs.
std::string label_of(const v1::Step& step);
// Returns the variable as a tagged field of the protocol.
std::string field_of(const v1::Variable& variable);

using FetchBlob = std::function<Result<std::string>(const std::string& digest)>;

// The agent's end of the folder through which it talks to a rank's entrypoint; payload/entry/protocol.h describes the
// content. The object holds only the path. Its methods block, so any thread but the loop may call them.
class ControlDir {
 public:
  explicit ControlDir(Path folder) : folder_(std::move(folder)) {}

  const Path& folder() const { return folder_; }
  Path entrypoint() const { return folder_ / entry::kProgramFile; }
  Path progress_file() const { return folder_ / entry::kProgressFile; }
  Path release_pipe() const { return folder_ / entry::kMessagePipe; }
  Path output_folder() const { return folder_ / entry::kOutputFolder; }

  // Replaces the content, which no sandbox may be using. `variables` come before the spec's. With `only`, the other
  // steps are left out.
  Result<> pack(const std::string& attempt, const v1::RankSpec& spec, const std::vector<v1::Variable>& variables,
                const std::optional<std::set<int>>& only, const FetchBlob& fetch) const;
  // Adds the entrypoint to a folder that 0.1.0 has packed, so that `exec` works in the ranks that it left running.
  Result<> ensure_entrypoint() const;
  // Returns the attempt that the folder was packed for, or an empty text unless the folder is whole.
  std::string attempt() const;
  int64_t packed_unix_ns() const;

  // Lets the steps begin. A step may listen on a port, so none runs before this call.
  Result<> allow_steps() const;
  Progress progress() const;
  // Calls `done` at once and after each change, until it returns true. Returns false if a stop came first.
  bool await(const std::function<bool(const Progress&)>& done, const std::stop_token& stop) const;
  // Has the entrypoint import the engine for such a release. Returns once it has begun, or if a stop came first.
  void park(const v1::Release& release, const std::stop_token& stop) const;
  // Returns once the entrypoint has taken the release, now or earlier, or with false if a stop came first.
  bool release(const v1::Release& release, const std::stop_token& stop) const;
  // Returns once the post steps have begun, now or earlier, or with false if a stop came first.
  bool begin_post_steps(const std::stop_token& stop) const;

 private:
  bool deliver(const std::string& fields, const std::function<bool(const Progress&)>& taken,
               const std::stop_token& stop) const;

  Path folder_;
};

}  // namespace sparkd::agent
