#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "agent/rank/box.h"
#include "agent/rank/guest.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// One attempt's rank on this node. The folder and the sandbox are its group's, and outlast the attempt.
struct Site {
  std::string group;
  std::string attempt;
  v1::RankSpec spec;
  Path folder;

  Box box() const { return Box(folder / "box"); }
};

struct RunningRank {
  Site site;
  v1::Release release;  // Empty until the controller has sent it.
  bool ready = false;
  bool serving = false;  // Every rank of its group has loaded.
};

struct Exit {
  std::optional<int> status;  // 128 + N for signal N.
  std::string circumstance;   // What ended it, where that is known and was not the process's own doing.
  bool out_of_memory = false;
};

struct LogQuery {
  bool follow = false;  // Until the sandbox ends.
  std::optional<uint32_t> tail;
};
// A longer line is cut. Any secret is far shorter, and is masked in part where it is cut.
inline constexpr size_t kLongestLogLine = size_t{256} * 1024;

using LogLines = std::vector<v1::LogLine>;
// False ends the reading.
using LogSink = std::function<bool(LogLines)>;
using Activity = std::function<void(const std::string&)>;

// Progress bars redraw with carriage returns, so those end a line too.
void add_log_lines(LogLines& lines, int64_t unix_ns, std::string_view text);

inline Failure not_running() {
  return fail("the rank is not running", "see `sparkd status`; one that is being prepared can be entered in a moment");
}

// Runs sandboxes. Every method blocks, may be called from any thread, and finds what an earlier agent left. An error of
// kind kUnavailable means that the sandbox's state is unknown.
class Executor {
 public:
  static constexpr std::chrono::seconds kStopGrace{3};

  virtual ~Executor() = default;

  // Whether the group's sandbox is still there, with all that its steps did to it, and fits the spec.
  virtual Result<bool> can_reuse(const Site& site) = 0;
  // Runs the packed box's script. Without `reuse`, in a new sandbox, from the image that has this name here.
  virtual Result<> start(const Site& site, bool reuse, const std::string& image) = 0;
  // Empty where the sandbox has none.
  virtual Result<v1::ImagePin> image_of(const Site& site) = 0;
  virtual Result<std::unique_ptr<Guest>> admit(const Site& site, const GuestRequest& request) = 0;
  // The process that all others of the sandbox descend from, as this machine numbers it. 0 if none runs.
  virtual Result<pid_t> root_process(const Site& site) = 0;
  virtual bool is_paused(const Site& site) = 0;
  // Where its compile caches are on the node.
  virtual std::vector<Path> cache_folders(const Site& site) const = 0;
  // When it returns an Exit, no process of the sandbox is left.
  virtual Result<Exit> wait(const Site& site, const std::stop_token& stop) = 0;
  // SIGTERM, and SIGKILL after kStopGrace. These two succeed where there is no sandbox.
  virtual Result<> stop(const Site& site) = 0;
  virtual Result<> remove(const Site& site) = 0;
  // Of the current attempt.
  virtual Result<> logs(const Site& site, const LogQuery& query, const LogSink& sink, const std::stop_token& stop) = 0;
  // Calls `drawn` as the output's last line grows without ending. It returns if the output cannot be watched.
  virtual void watch_drawing(const Site& site, const std::function<void()>& drawn, const std::stop_token& stop) = 0;
  // Slow housekeeping after an end, which nothing waits for.
  virtual void tidy(const Site& site) = 0;
};

}  // namespace sparkd::agent
