#include "agent/runtime/docker/docker_exec.h"

#include <sys/socket.h>

#include <csignal>

#include "agent/runtime/docker/container_request.h"
#include "agent/runtime/docker/json.h"
#include "agent/runtime/docker/log_frames.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

class DockerExecSession final : public ExecSession {
 public:
  DockerExecSession(DockerApi& docker, std::string path, platform::Fd stream, bool terminal)
      : docker_(docker), path_(std::move(path)), stream_(std::move(stream)), terminal_(terminal) {}

  // Docker leaves a command running when its client goes.
  ~DockerExecSession() override {
    const Json state = ended_ ? Json() : inspect().value_or(Json());
    if (value_at(state, "/Running") != true) return;
    const auto process = platform::process_info(static_cast<pid_t>(number_at(state, "/Pid")));
    if (!process || process->pid <= 1 || !is_in_container(process->pid, text_at(state, "/ContainerID"))) return;
    const platform::Fd handle = platform::open_process(process->pid, process->start_ticks);
    const pid_t target = process->session == process->pid ? -process->pid : process->pid;
    ::kill(target, SIGHUP);
    if (handle && platform::wait_readable(handle.get(), {}, 3s) == platform::Wake::kTimeout) ::kill(target, SIGKILL);
  }

  void write_input(const v1::ExecInput& input, const std::stop_token& stop) override {
    if (input.has_size() && terminal_)
      (void)docker_.call("POST",
                         fmt::format("{}/resize?h={}&w={}", path_, input.size().rows(), input.size().columns()));
    platform::write_until(stream_.get(), input.data(), stop);
    if (input.end() && !terminal_) ::shutdown(stream_.get(), SHUT_WR);
  }

  Result<int> stream_output(const Sink& sink, const std::stop_token& stop) override {
    std::string unread;
    bool wanted = true;
    while (const auto data = wanted ? platform::read_some(stream_.get(), stop) : std::nullopt) {
      if (terminal_) {
        wanted = sink(*data, false);
      } else {
        take_frames(unread += *data,
                    [&](std::string_view frame, bool error) { wanted = wanted && sink(frame, error); });
      }
    }
    // The stream can end a moment before Docker has the status.
    while (wanted && !stop.stop_requested()) {
      const Json state = TRY(inspect());
      ended_ = value_at(state, "/Running") != true;
      if (ended_ && !value_at(state, "/ExitCode").is_number())
        return fail("the rank has ended, and the command with it", "see `sparkd status`");
      if (ended_) return static_cast<int>(number_at(state, "/ExitCode"));
      platform::pause(stop, 20ms);
    }
    return unavailable("the command was hung up");
  }

 private:
  Result<Json> inspect() const { return parse_json(TRY(docker_.call("GET", path_ + "/json")).body); }

  DockerApi& docker_;
  const std::string path_;
  const platform::Fd stream_;
  const bool terminal_;
  bool ended_ = false;
};

}  // namespace

bool is_in_container(pid_t pid, const std::string& container_id) {
  const auto names_it = [&](const char* file) {
    return core::contains(platform::read_file(fmt::format("/proc/{}/{}", pid, file)).value_or(""), container_id);
  };
  return !container_id.empty() && (names_it("cgroup") || names_it("mountinfo"));
}

Result<std::unique_ptr<ExecSession>> exec_in_container(DockerApi& docker, const std::string& container,
                                                       const ExecRequest& request) {
  const bool terminal = request.terminal.has_value();
  Json command = Json::array({Path(kControlDirMount) / entry::kProgramFile});
  for (const std::string& word : request.arguments) command.push_back(word);
  const Json body{{"AttachStdin", true},
                  {"AttachStdout", true},
                  {"AttachStderr", true},
                  {"Tty", terminal},
                  {"Cmd", command},
                  {"Env", request.environment},
                  {"Privileged", request.privileged}};
  const platform::HttpReply reply = TRY(docker.call("POST", container + "/exec", body.dump()));
  if (!reply.ok()) return fail("Docker cannot enter the container: " + docker_message(reply), "see `sparkd status`");
  std::string path = "/exec/" + text_at(parse_json(reply.body), "/Id");
  platform::Fd stream = TRY(docker.hijack(path + "/start", Json{{"Tty", terminal}}.dump()));
  return std::make_unique<DockerExecSession>(docker, std::move(path), std::move(stream), terminal);
}

}  // namespace sparkd::agent
