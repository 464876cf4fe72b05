#include "agent/runtime/local/local_executor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include <re2/re2.h>

#include "agent/runtime/local/local_exec.h"
#include "agent/runtime/local/rank_log.h"
#include "agent/runtime/local/shim.h"
#include "core/text/text.h"
#include "platform/cgroups.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::Fd;

// Together these name a process for good, whatever becomes of its PID.
struct ShimId {
  std::string boot;
  pid_t pid = 0;
  uint64_t start_ticks = 0;

  bool of_this_boot() const { return boot == platform::boot_id(); }
  Fd open() const { return of_this_boot() ? platform::open_process(pid, start_ticks) : Fd(); }
};

Path shim_file(const RankInstance& instance) {
  return instance.folder / "shim";
}
Path workspace(const RankInstance& instance) {
  return instance.folder / "workspace";
}
std::string control_dir_variable(const RankInstance& instance) {
  return "SPARKD_DIR=" + instance.control_dir().folder().native();
}

ShimId read_shim(const RankInstance& instance) {
  ShimId shim;
  std::istringstream(platform::read_attribute(shim_file(instance))) >> shim.boot >> shim.pid >> shim.start_ticks;
  return shim;
}

// Finds what a killed shim has left: the processes in its session, and those that still have its variable.
std::vector<platform::ProcessInfo> find_orphans(const RankInstance& instance, const ShimId& shim) {
  if (!shim.of_this_boot()) return {};
  const auto holder = platform::process_info(shim.pid);
  const bool pid_reused = holder && holder->start_ticks != shim.start_ticks;
  const std::string mark = '\0' + control_dir_variable(instance) + '\0';
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  std::erase_if(processes, [&](const platform::ProcessInfo& process) {
    if (process.zombie || process.start_ticks < shim.start_ticks) return true;
    if (process.session == shim.pid && !pid_reused) return false;
    return !core::contains('\0' + platform::read_file(fmt::format("/proc/{}/environ", process.pid)).value_or(""), mark);
  });
  return processes;
}

Result<> kill_orphans(const RankInstance& instance, const ShimId& shim) {
  if (platform::exists(instance.folder / kExitFile)) return {};
  constexpr int kRounds = 5;
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<platform::ProcessInfo> left = find_orphans(instance, shim);
    if (left.empty()) return {};
    for (const platform::ProcessInfo& process : left) {
      const Fd handle = platform::open_process(process.pid, process.start_ticks);
      platform::signal_process(handle, SIGKILL);
      if (handle) platform::wait_readable(handle.get(), {}, 2s);
    }
  }
  return unavailable("processes of the rank do not end when killed",
                     "they may be stuck in a driver; if it lasts, reboot the node");
}

Result<> check_traversable(const Path& rank_folder, const platform::Account& account) {
  for (Path folder = rank_folder; folder != folder.root_path(); folder = folder.parent_path()) {
    struct stat info{};
    if (::stat(folder.c_str(), &info) != 0 || info.st_uid == account.uid || (info.st_mode & (S_IXGRP | S_IXOTH)) != 0)
      continue;
    return fail(fmt::format("the rank is to run as {}, who may not pass through {}", account.name, folder.native()),
                fmt::format("run `chmod o+x {}`, or give the agent another --state-dir", folder.native()));
  }
  return {};
}

class LocalExecutor final : public Executor {
 public:
  explicit LocalExecutor(Owner owner) : owner_(std::move(owner)) {}

  Result<bool> can_reuse(const RankInstance& instance) override { return platform::is_folder(workspace(instance)); }

  Result<> start(const RankInstance& instance, bool reuse, const std::string& /*image*/) override {
    if (!reuse) TRY(platform::remove_tree(workspace(instance)));
    TRY(platform::make_folder(workspace(instance)));
    TRY(platform::remove_tree(instance.folder / kExitFile));
    TRY(clear_rank_log(instance.folder));
    const Path folder = TRY(working_folder(instance));
    platform::Spawn request{platform::kOwnProgram,
                            {kShimName, instance.control_dir().entrypoint(), folder},
                            environment(instance),
                            instance.folder};
    if (owner_.account.uid != ::geteuid()) {
      TRY(check_traversable(instance.folder, owner_.account));
      request.arguments.push_back(owner_.account.name);
      std::vector<Path> own{workspace(instance), instance.control_dir().progress_file(),
                            instance.control_dir().release_pipe()};
      if (instance.spec.finite()) own.push_back(instance.control_dir().output_folder());
      for (const Path& path : own) {
        if (::lchown(path.c_str(), owner_.account.uid, owner_.account.gid) != 0)
          return platform::system_failure("give it to the rank's user", path.native());
      }
    }
    const auto [reader, writer] = TRY(platform::make_pipe());
    request.input = reader.get();
    request.detach = true;
    const pid_t pid = TRY(platform::spawn(request));
    const uint64_t start_ticks = platform::process_info(pid).value_or(platform::ProcessInfo()).start_ticks;
    TRY(platform::write_file(shim_file(instance), fmt::format("{} {} {}\n", platform::boot_id(), pid, start_ticks)));
    return platform::write_all(writer.get(), "\n");
  }

  Result<v1::ImagePin> image_of(const RankInstance& /*instance*/) override { return v1::ImagePin(); }

  Result<std::unique_ptr<ExecSession>> exec(const RankInstance& instance, const ExecRequest& request) override {
    Fd shim = read_shim(instance).open();
    if (!shim) return not_running();
    platform::Spawn process{instance.control_dir().entrypoint(),
                            {entry::kProgramFile},
                            environment(instance),
                            TRY(working_folder(instance))};
    process.arguments.insert(process.arguments.end(), request.arguments.begin(), request.arguments.end());
    process.environment.insert(process.environment.end(), request.environment.begin(), request.environment.end());
    process.account = owner_.account;
    // The firewall knows a rank by its cgroup, which it names after the attempt.
    const std::string cgroup = platform::cgroup_of(TRY(root_process(instance)));
    return exec_beside(std::move(shim), cgroup.ends_with(instance.attempt) ? cgroup : "", std::move(process),
                       request.terminal);
  }

  Result<pid_t> root_process(const RankInstance& instance) override {
    const ShimId shim = read_shim(instance);
    return shim.open() ? shim.pid : 0;
  }

  bool is_paused(const RankInstance& /*instance*/) override { return false; }

  std::vector<Path> cache_folders(const RankInstance& instance) const override {
    std::vector<Path> folders;
    for (const std::string& cache : instance.spec.caches()) folders.push_back(owner_.account.home / cache);
    return folders;
  }

  Result<Exit> wait(const RankInstance& instance, const std::function<void()>& watching,
                    const std::stop_token& stop) override {
    const ShimId shim = read_shim(instance);
    if (const Fd process = shim.open()) {
      watching();
      if (platform::wait_readable(process.get(), stop) == platform::Wake::kStopped)
        return unavailable("the watch was cancelled");
    }
    TRY(kill_orphans(instance, shim));
    if (const auto status = core::to_integer(platform::read_attribute(instance.folder / kExitFile)))
      return Exit{static_cast<int>(*status)};
    return Exit{std::nullopt, shim.of_this_boot() ? "its shim was killed" : "the machine was restarted"};
  }

  Result<> stop(const RankInstance& instance) override {
    const ShimId shim = read_shim(instance);
    if (const Fd process = shim.open()) {
      platform::signal_process(process, SIGTERM);
      platform::signal_process(process, SIGCONT);
      if (platform::wait_readable(process.get(), {}, kStopGrace + 10s) != platform::Wake::kReadable) {
        return unavailable("processes of the rank are slow to end",
                           "they may be stuck in a driver; if it lasts, reboot the node");
      }
    }
    return kill_orphans(instance, shim);
  }

  Result<> remove(const RankInstance& instance) override { return stop(instance); }

  Result<> logs(const RankInstance& instance, const LogQuery& query, const LogSink& sink,
                const std::stop_token& stop) override {
    const ShimId shim = read_shim(instance);
    read_rank_log(instance.folder, query, [&] { return static_cast<bool>(shim.open()); }, sink, stop);
    return {};
  }

  void watch_progress_bar(const RankInstance& instance, const Activity& drawn, const std::stop_token& stop) override {
    while (platform::pause(stop, 1s)) {
      const Result<std::string> line = platform::read_file(instance.folder / kDrawnFile);
      if (line && ::unlink((instance.folder / kDrawnFile).c_str()) == 0) drawn(*line);
    }
  }

  void clean_up(const RankInstance& /*instance*/) override {}

 private:
  Result<Path> working_folder(const RankInstance& instance) const {
    const std::string& given = instance.spec.sandbox().working_dir();
    if (given.empty()) return workspace(instance);
    Path folder = owner_.account.home / owner_.on_node(given);
    if (!platform::is_folder(folder))
      return fail(fmt::format("the working_dir {} does not exist on the node", folder.native()), "create it there");
    return folder;
  }

  // Of the agent's own variables, a rank gets those that say where programs, libraries and servers are.
  std::vector<std::string> environment(const RankInstance& instance) const {
    static const RE2 inherited(
        "(PATH|LD_LIBRARY_PATH|LANG|LC_[A-Z]+|TZ|TMPDIR|VIRTUAL_ENV|CONDA_PREFIX|CUDA_HOME|CUDA_VISIBLE_DEVICES|HF_"
        "ENDPOINT|HF_HUB_\\w+|"
        "DOCKER_HOST|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|(?i:(https?|no)_proxy))=");
    std::vector<std::string> variables = platform::environment();
    std::erase_if(variables,
                  [](const std::string& it) { return !RE2::FullMatch(it.substr(0, it.find('=') + 1), inherited); });
    variables.insert(
        variables.end(),
        {control_dir_variable(instance), "SPARKD_MODS=" + (workspace(instance) / "mods").native(),
         "HF_HOME=" + owner_.model_cache_for(instance.spec.sandbox()).native(), "HOME=" + owner_.account.home.native(),
         "USER=" + owner_.account.name, "LOGNAME=" + owner_.account.name});
    return variables;
  }

  Owner owner_;
};

}  // namespace

std::unique_ptr<Executor> make_local_executor(Owner owner) {
  return std::make_unique<LocalExecutor>(std::move(owner));
}

}  // namespace sparkd::agent
