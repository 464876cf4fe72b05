#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "agent/runtime/control_dir.h"
#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// One attempt's rank on this node. The folder and the sandbox are its group's, and outlast the attempt.
struct RankInstance {
  std::string group;
  std::string attempt;
  v1::RankSpec spec;
  Path folder;

  ControlDir control_dir() const { return ControlDir(folder / "box"); }
};

struct Exit {
  std::optional<int> status;  // Signal N gives 128 + N.
  std::string reason;         // What ended the sandbox from outside, if that is known.
  bool out_of_memory = false;
};

struct LogQuery {
  bool follow = false;  // Keep reading until the sandbox ends.
  std::optional<uint32_t> tail;
};
// A longer line is cut. Any secret is far shorter, and is masked in part where it is cut.
inline constexpr size_t kMaxLogLineBytes = size_t{256} * 1024;

using LogLines = std::vector<v1::LogLine>;
// Returning false ends the reading.
using LogSink = std::function<bool(LogLines)>;
using Activity = std::function<void(const std::string&)>;

// Progress bars redraw with carriage returns, so those end a line too.
void add_log_lines(LogLines& lines, int64_t unix_ns, std::string_view text);

struct ExecRequest {
  core::Strings arguments;    // These go to the entry program.
  core::Strings environment;  // Each is NAME=VALUE, and may hold a secret.
  std::optional<v1::TerminalSize> terminal;
  bool privileged = false;  // In a container, it may read the memory of the other processes.
};

// A user's command in a sandbox. Destroying the session hangs the command up. One thread writes its input while another
// streams its output.
class ExecSession {
 public:
  // Returning false ends the stream.
  using Sink = std::function<bool(std::string_view data, bool standard_error)>;

  virtual ~ExecSession() = default;

  virtual void write_input(const v1::ExecInput& input, const std::stop_token& stop) = 0;
  // Blocks until the command has ended, and returns its status.
  virtual Result<int> stream_output(const Sink& sink, const std::stop_token& stop) = 0;
};

inline Failure not_running() {
  return fail("the rank is not running", "see `sparkd status`; one that is being prepared can be entered in a moment");
}

// Runs ranks' sandboxes, as containers or as local processes. Every method blocks, may be called from any thread but
// the loop, and finds what an earlier agent left. A kUnavailable error means that the sandbox's state is unknown.
class Executor {
 public:
  static constexpr std::chrono::seconds kStopGrace{3};

  virtual ~Executor() = default;

  // Tells whether the group's sandbox still exists, with all that its steps did to it, and fits the spec.
  virtual Result<bool> can_reuse(const RankInstance& instance) = 0;
  // Runs the entry program of the packed control directory. Without `reuse`, a new sandbox is made from `image`.
  virtual Result<> start(const RankInstance& instance, bool reuse, const std::string& image) = 0;
  // Returns an empty pin if the sandbox has no image.
  virtual Result<v1::ImagePin> image_of(const RankInstance& instance) = 0;
  virtual Result<std::unique_ptr<ExecSession>> exec(const RankInstance& instance, const ExecRequest& request) = 0;
  // Returns the host's PID of the process that all others in the sandbox descend from, or 0 if none runs.
  virtual Result<pid_t> root_process(const RankInstance& instance) = 0;
  virtual bool is_paused(const RankInstance& instance) = 0;
  // Returns where the rank's compile caches are on the node.
  virtual std::vector<Path> cache_folders(const RankInstance& instance) const = 0;
  // Once this returns an Exit, no process of the sandbox is left.
  // A wait that works takes long, so it calls `watching` once it has seen the rank run.
  virtual Result<Exit> wait(const RankInstance& instance, const std::function<void()>& watching,
                            const std::stop_token& stop) = 0;
  // Makes the spec's new image from the sandbox, which has ended. The keys say which steps it holds.
  virtual Result<> commit(const RankInstance& /*instance*/, const core::Strings& /*step_keys*/,
                          const std::stop_token& /*stop*/) {
    return fail("only a container can become an image");
  }
  // Sends SIGTERM, and SIGKILL after kStopGrace. Both stop() and remove() succeed if there is no sandbox.
  virtual Result<> stop(const RankInstance& instance) = 0;
  virtual Result<> remove(const RankInstance& instance) = 0;
  // Reads the log of the current attempt.
  virtual Result<> logs(const RankInstance& instance, const LogQuery& query, const LogSink& sink,
                        const std::stop_token& stop) = 0;
  // Calls `drawn` whenever the output's last line grows without ending, with that line if it is a progress bar. Returns
  // if the output cannot be watched.
  virtual void watch_progress_bar(const RankInstance& instance, const Activity& drawn, const std::stop_token& stop) = 0;
  // Does the slow housekeeping after an end, which nothing waits for.
  virtual void clean_up(const RankInstance& instance) = 0;
};

}  // namespace sparkd::agent
