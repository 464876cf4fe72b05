#include "agent/runtime/docker/docker_executor.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/runtime/docker/container_request.h"
#include "agent/runtime/docker/docker_exec.h"
#include "agent/runtime/docker/images.h"
#include "agent/runtime/docker/json.h"
#include "agent/runtime/docker/log_frames.h"
#include "core/health/log_progress.h"
#include "core/model/image_entrypoint.h"
#include "core/shell/scan.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/fd.h"
#include "platform/ownership.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Failure refused(std::string_view action, const platform::HttpReply& reply) {
  const std::string message = docker_message(reply);
  return fail(fmt::format("Docker cannot {} the container: {}", action, message),
              core::contains(message, "device driver") || core::contains(message, "nvidia")
                  ? "install the NVIDIA Container Toolkit, and check `docker run --gpus all` on that node"
                  : "check the recipe's `executor_config` and mounts, and Docker's own log on that node");
}

class DockerExecutor final : public Executor {
 public:
  DockerExecutor(DockerApi& docker, std::string node_id, Owner owner, Path caches)
      : docker_(docker), node_id_(std::move(node_id)), owner_(std::move(owner)), caches_(std::move(caches)) {}

  Result<bool> can_reuse(const RankInstance& instance) override {
    const Json container = TRY(inspect(instance));
    const Json wanted = parse_json(container_request(instance, node_id_, TRY(make_folders(instance))));
    if (container.is_null()) return false;
    // The driver makes some of its device files only when they are first used.
    const Json devices = value_at(container, "/HostConfig/Devices");
    const auto is_wanted = [&](const Json& it) { return core::has(value_at(wanted, "/HostConfig/Devices"), it); };
    return container["Config"]["Labels"].value(kRequestLabel, "") == wanted["Labels"].value(kRequestLabel, "") &&
           std::ranges::all_of(devices, is_wanted);
  }

  Result<> start(const RankInstance& instance, bool reuse, const std::string& image) override {
    if (!reuse) TRY(create(instance, image));
    TRY(offer_image_entrypoint(instance));
    const platform::HttpReply reply = TRY(docker_.call("POST", path(instance) + "/start"));
    if (!reply.ok()) return refused("start", reply);
    return {};
  }

  Result<v1::ImagePin> image_of(const RankInstance& instance) override {
    const std::string image = text_at(TRY(inspect(instance)), "/Image");
    if (image.empty()) return v1::ImagePin();
    v1::ImagePin pin = TRY(DockerImages(docker_).find(image)).value_or(Image()).pin;
    pin.clear_layers();
    pin.clear_bytes();
    return pin;
  }

  Result<std::unique_ptr<ExecSession>> exec(const RankInstance& instance, const ExecRequest& request) override {
    if (!is_running(TRY(inspect(instance)))) return not_running();
    return exec_in_container(docker_, path(instance), request);
  }

  Result<pid_t> root_process(const RankInstance& instance) override {
    // Docker goes on naming a first process for a moment after it has exited, which is no sign of another namespace.
    constexpr int kMaxLooks = 15;
    for (int look = 0; look < kMaxLooks; ++look) {
      const Json container = TRY(inspect(instance));
      const auto pid = static_cast<pid_t>(number_at(container, "/State/Pid"));
      if (pid == 0 || is_in_container(pid, text_at(container, "/Id"))) return pid;
      platform::pause({}, std::chrono::milliseconds(200));
    }
    return fail("the agent cannot see the container's processes; run it in the host's PID namespace");
  }

  bool is_paused(const RankInstance& instance) override {
    return value_at(inspect(instance).value_or(Json()), "/State/Paused") == true;
  }

  // The owner's own cache is warm from the launcher that they used before.
  std::vector<Path> cache_folders(const RankInstance& instance) const override {
    std::vector<Path> folders;
    for (const std::string& cache : instance.spec.caches())
      folders.push_back(platform::is_folder(owner_.account.home / cache) ? owner_.account.home / cache
                                                                         : caches_ / cache);
    return folders;
  }

  Result<Exit> wait(const RankInstance& instance, const std::function<void()>& watching,
                    const std::stop_token& stop) override {
    while (true) {
      const Json container = TRY(inspect(instance));
      if (container.is_null()) return Exit{std::nullopt, "its container was removed"};
      if (!is_running(container)) {
        const bool out_of_memory = value_at(container, "/State/OOMKilled") == true;
        return Exit{static_cast<int>(number_at(container, "/State/ExitCode")),
                    out_of_memory ? "the kernel ended it for lack of memory" : text_at(container, "/State/Error"),
                    out_of_memory};
      }
      watching();
      const platform::HttpReply reply = TRY(docker_.send({"POST", path(instance) + "/wait"}, stop));
      if (!reply.ok() && reply.status != 404) return refused("watch", reply);
    }
  }

  Result<> commit(const RankInstance& instance, const core::Strings& step_keys, const std::stop_token& stop) override {
    const Json container = TRY(inspect(instance));
    const std::string image = TRY(docker_.get("/images/" + text_at(container, "/Image") + "/json"));
    const platform::HttpReply reply =
        TRY(docker_.send(commit_request(container.dump(), image, instance.spec.new_image(), step_keys), stop));
    if (reply.ok()) return {};
    return fail("Docker cannot make an image of the container: " + docker_message(reply),
                "check that its disk has room");
  }

  Result<> stop(const RankInstance& instance) override {
    if (!is_running(TRY(inspect(instance)))) return {};
    const int64_t grace_s = instance.spec.stop_grace_s() > 0 ? instance.spec.stop_grace_s() : kStopGrace.count();
    const platform::HttpReply reply = TRY(docker_.call("POST", fmt::format("{}/stop?t={}", path(instance), grace_s)));
    if (is_running(TRY(inspect(instance)))) return refused("stop", reply);
    return {};
  }

  Result<> remove(const RankInstance& instance) override {
    if (TRY(inspect(instance)).is_null()) return {};
    const platform::HttpReply reply = TRY(docker_.call("DELETE", path(instance) + "?force=1&v=1"));
    if (!reply.ok() && reply.status != 404) return refused("remove", reply);
    return {};
  }

  Result<> logs(const RankInstance& instance, const LogQuery& query, const LogSink& sink,
                const std::stop_token& stop) override {
    constexpr int64_t kSecond = 1'000'000'000;
    // A reused container also holds the earlier attempts' lines.
    const int64_t since = instance.control_dir().packed_unix_ns();
    platform::HttpRequest request;
    request.url =
        fmt::format("{}/logs?stdout=1&stderr=1&timestamps=1&follow={:d}&since={}.{:09}&tail={}", path(instance),
                    query.follow, since / kSecond, since % kSecond, query.tail ? std::to_string(*query.tail) : "all");
    if (!query.follow && query.tail) request.timeout = 60s;
    LogFrames frames;
    request.on_data = [&](std::string_view data) { return sink(frames.feed(data)); };
    const platform::HttpReply reply = TRY(docker_.send(request, stop));
    if (!reply.ok() && reply.status != 404) return refused("read the log of", reply);
    if (LogLines rest = frames.finish(); !rest.empty()) sink(std::move(rest));
    return {};
  }

  // Docker's log holds a line back until it ends, and an attached client gets each write.
  void watch_progress_bar(const RankInstance& instance, const Activity& drawn, const std::stop_token& stop) override {
    std::string unread;
    std::array<core::PartialLine, 2> lines;
    platform::HttpRequest request{"POST", path(instance) + "/attach?stream=1&stdout=1&stderr=1"};
    request.on_data = [&](std::string_view data) {
      take_frames(unread.append(data), [&](std::string_view frame, bool standard_error) {
        core::PartialLine& line = lines.at(standard_error ? 1 : 0);
        if (line.grows(frame, platform::monotonic_time())) drawn(line.drawn());
      });
      return true;
    };
    (void)docker_.send(request, stop);  // The watch task reports it if Docker is away.
  }

  void clean_up(const RankInstance& instance) override {
    platform::chown_to_folder_owner(owner_.model_cache_for(instance.spec.sandbox()));
    for (const std::string& cache : instance.spec.caches())
      platform::chown_to_folder_owner(owner_.account.home / cache);
  }

 private:
  static std::string path(const RankInstance& instance) {
    return "/containers/" + platform::url_escape(container_name(instance));
  }
  static bool is_running(const Json& container) { return value_at(container, "/State/Running") == true; }

  // Returns null if this node has no such container.
  Result<Json> inspect(const RankInstance& instance) {
    const platform::HttpReply reply = TRY(docker_.call("GET", path(instance) + "/json"));
    if (reply.status == 404) return Json();
    if (!reply.ok()) return refused("inspect", reply);
    Json container = parse_json(reply.body);
    const Json labels = value_at(container, "/Config/Labels");
    return labels.is_object() && labels.value(kNodeLabel, "") == node_id_ ? container : Json();
  }

  Result<NodeFolders> make_folders(const RankInstance& instance) const {
    NodeFolders folders{owner_.model_cache_for(instance.spec.sandbox()),
                        {},
                        fmt::format("{}:{}", owner_.account.uid, owner_.account.gid)};
    TRY(platform::make_owned_folder(folders.model_cache));
    for (const Path& source : cache_folders(instance)) {
      const std::string& cache = instance.spec.caches(static_cast<int>(folders.mounts.size()));
      TRY(platform::make_folder(source, 0755));
      v1::Mount& mount = folders.mounts.emplace_back();
      mount.set_source(source);
      mount.set_target("/root/" + cache);
    }
    for (v1::Mount mount : instance.spec.sandbox().mounts()) {
      mount.set_source(owner_.on_node(mount.source()));
      folders.mounts.push_back(std::move(mount));
    }
    if (const std::string file = seccomp_file(instance.spec.sandbox()); !file.empty()) {
      const Json profile = parse_json(TRY(platform::read_file(owner_.on_node(file))));
      if (!profile.is_object()) return fail("this is no seccomp profile", "name a JSON file in `security_opt`", file);
      folders.seccomp_profile = profile.dump();
    }
    return folders;
  }

  // Docker's daemon has the same bounds as the agent, unless it is rootless.
  Result<MemoryLocking> memory_locking() {
    const auto may_have = [](int capability) { return ::prctl(PR_CAPBSET_READ, capability) == 1; };
    rlimit limit{};
    ::getrlimit(RLIMIT_MEMLOCK, &limit);
    if (!may_have(CAP_SYS_RESOURCE) && limit.rlim_max != RLIM_INFINITY) return MemoryLocking{may_have(CAP_IPC_LOCK)};
    const Json options = value_at(parse_json(TRY(docker_.get("/info"))), "/SecurityOptions");
    return MemoryLocking{may_have(CAP_IPC_LOCK), !core::has(options, "name=rootless")};
  }

  Result<> create(const RankInstance& instance, const std::string& image) {
    NodeFolders folders = TRY(make_folders(instance));
    folders.locking = TRY(memory_locking());
    const std::string request = container_request(instance, node_id_, folders, image);
    const auto post = [&] {
      return docker_.call("POST", "/containers/create?name=" + platform::url_escape(container_name(instance)), request);
    };
    platform::HttpReply reply = TRY(post());
    if (reply.status == 409) {
      TRY(remove(instance));
      reply = TRY(post());
    }
    if (!reply.ok()) return refused("create", reply);
    return {};
  }

  // Few commands use the script, so an image that Docker can no longer describe keeps no rank from starting.
  Result<> offer_image_entrypoint(const RankInstance& instance) {
    const std::string image = text_at(TRY(inspect(instance)), "/Image");
    const Json about = parse_json(docker_.get("/images/" + image + "/json").value_or("{}"));
    const auto quoted = [&](const char* pointer) {
      std::string text;
      for (const Json& word : value_at(about, pointer))
        text += word.is_string() ? " " + core::shell_quote(word.get<std::string>()) : "";
      return text;
    };
    return platform::write_file(instance.control_dir().folder() / Path(core::kImageEntrypoint).filename(),
                                fmt::format("#!/bin/sh\n[ $# -gt 0 ] || set --{}\nexec{} \"$@\"\n",
                                            quoted("/Config/Cmd"), quoted("/Config/Entrypoint")),
                                0755);
  }

  DockerApi& docker_;
  std::string node_id_;
  Owner owner_;
  Path caches_;
};

}  // namespace

std::unique_ptr<Executor> make_docker_executor(DockerApi& docker, std::string node_id, Owner owner, Path caches) {
  return std::make_unique<DockerExecutor>(docker, std::move(node_id), std::move(owner), std::move(caches));
}

}  // namespace sparkd::agent
