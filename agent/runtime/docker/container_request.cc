#include "agent/runtime/docker/container_request.h"

#include <algorithm>
#include <map>
#include <set>

#include "agent/runtime/docker/json.h"
#include "core/assets/kernels.h"
#include "core/model/mounts.h"
#include "core/model/names.h"
#include "core/text/text.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

constexpr uint64_t kSharedMemoryBytes = uint64_t{32} << 30U;  // A ceiling; unused pages cost nothing.

Json bind_mount(const std::string& source, const std::string& target, bool read_only) {
  return {{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}};
}

bool user_mounts(const v1::RankSpec& spec, const Path& target) {
  return std::ranges::any_of(spec.sandbox().mounts(),
                             [&](const v1::Mount& it) { return Path(it.target()) / "" == target / ""; });
}

bool is_driver_cache(const v1::Mount& mount) {
  return mount.target() == std::string("/root/") + core::kDriverCache;
}

Json mounts_of(const RankInstance& instance, const NodeFolders& folders) {
  std::map<std::string, Json> by_target;
  const auto bind = [&](const std::string& source, const std::string& target, bool read_only) {
    by_target[target] = bind_mount(source, target, read_only);
  };
  bind(folders.model_cache, core::kModelCacheForRoot, false);
  bind(folders.model_cache, core::kModelCacheForAll, false);
  for (const v1::Mount& mount : folders.mounts) {
    if (is_driver_cache(mount) && std::ranges::none_of(instance.spec.sandbox().mounts(), is_driver_cache)) continue;
    bind(mount.source(), mount.target(), mount.read_only());
    if (core::is_volume(mount)) by_target[mount.target()]["Type"] = "volume";
  }
  bind(instance.control_dir().folder(), kControlDirMount, true);
  bind(instance.control_dir().progress_file(),
       Path(kControlDirMount) / instance.control_dir().progress_file().filename(), false);
  if (instance.spec.finite())
    bind(instance.control_dir().output_folder(),
         Path(kControlDirMount) / instance.control_dir().output_folder().filename(), false);
  Json mounts = Json::array();
  for (const auto& [target, mount] : by_target) mounts.push_back(mount);
  return mounts;
}

// Returns the file that a seccomp option names, if any.
std::string seccomp_file_in(const std::string& option) {
  if (!option.starts_with("seccomp=") && !option.starts_with("seccomp:")) return "";
  const std::string value = option.substr(option.find_first_of("=:") + 1);
  return value == "unconfined" || value == "builtin" || core::trim(value).starts_with('{') ? "" : value;
}

void add_devices(const v1::RankSpec& spec, Json& config) {
  if (spec.gpus() && spec.sandbox().gpus() == v1::Sandbox::CDI) {
    config["DeviceRequests"].push_back({{"Driver", "cdi"}, {"DeviceIDs", Json::array({"nvidia.com/gpu=all"})}});
  } else if (spec.gpus()) {
    config["DeviceRequests"].push_back(
        {{"Driver", ""}, {"Count", -1}, {"Capabilities", Json::array({Json::array({"gpu"})})}});
  }
  const auto add = [&](const std::string& source, const std::string& target, bool read_only) {
    config["Devices"].push_back(
        {{"PathOnHost", source}, {"PathInContainer", target}, {"CgroupPermissions", read_only ? "r" : "rwm"}});
  };
  for (const std::string& file : spec.rdma_device_files()) add(file, file, false);
  for (const v1::Mount& device : spec.sandbox().devices()) add(device.source(), device.target(), device.read_only());
}

// These rights are left out of the request's hash, so that a container made by 0.1.0, without them, is still reused.
void add_unhashed_rights(const v1::RankSpec& spec, const NodeFolders& folders, Json& config) {
  // With systemd's cgroup driver, `systemctl daemon-reload` takes away each device that the request does not list.
  for (const std::string& file : spec.gpu_device_files()) {
    if (std::ranges::count(spec.sandbox().devices(), file, &v1::Mount::target) == 0)
      config["Devices"].push_back({{"PathOnHost", file}, {"PathInContainer", file}, {"CgroupPermissions", "rwm"}});
  }
  // RDMA and loaders such as InstantTensor lock their buffers.
  if (folders.locking.capability && !core::has(config["CapAdd"], "IPC_LOCK")) config["CapAdd"].push_back("IPC_LOCK");
  const auto is_memlock = [](const Json& it) { return it["Name"] == "memlock"; };
  if (folders.locking.unlimited && std::ranges::none_of(config["Ulimits"], is_memlock))
    config["Ulimits"].push_back({{"Name", "memlock"}, {"Soft", -1}, {"Hard", -1}});
}

// The driver's cache is left out of the hash for the same reason. A mount of the user's own takes its place.
void add_driver_cache(const v1::RankSpec& spec, const NodeFolders& folders, Json& config) {
  const auto cache = std::ranges::find_if(folders.mounts, is_driver_cache);
  if (cache == folders.mounts.end()) return;
  if (!user_mounts(spec, cache->target()) && !user_mounts(spec, Path(cache->target()).parent_path()))
    config["Mounts"].push_back(bind_mount(cache->source(), cache->target(), false));
}

void add_limits(const v1::RankSpec& spec, Json& config) {
  const v1::Sandbox& sandbox = spec.sandbox();
  std::map<std::string, std::pair<int64_t, int64_t>> limits;
  if (!spec.rdma_device_files().empty()) limits["memlock"] = {-1, -1};
  for (const v1::Ulimit& limit : sandbox.ulimits()) limits[limit.name()] = {limit.soft(), limit.hard()};
  for (const auto& [name, limit] : limits)
    config["Ulimits"].push_back({{"Name", name}, {"Soft", limit.first}, {"Hard", limit.second}});
  if (sandbox.memory_bytes() != 0) config["Memory"] = sandbox.memory_bytes();
  if (sandbox.memory_and_swap_bytes() != 0) config["MemorySwap"] = sandbox.memory_and_swap_bytes();
  if (sandbox.most_processes() != 0) config["PidsLimit"] = sandbox.most_processes();
}

void add_privileges(const v1::RankSpec& spec, const NodeFolders& folders, Json& config) {
  const v1::Sandbox& sandbox = spec.sandbox();
  std::set<std::string> capabilities(sandbox.capabilities().begin(), sandbox.capabilities().end());
  if (!spec.rdma_device_files().empty()) capabilities.insert("IPC_LOCK");
  if (!capabilities.empty()) config["CapAdd"] = capabilities;
  config["Privileged"] = sandbox.privileged();
  // The API knows neither `systempaths` nor a profile's file name, which the `docker` command translates.
  for (const std::string& option : sandbox.security_options()) {
    if (option == "systempaths=unconfined") {
      config["MaskedPaths"] = config["ReadonlyPaths"] = Json::array();
    } else {
      config["SecurityOpt"].push_back(seccomp_file_in(option).empty() ? option : "seccomp=" + folders.seccomp_profile);
    }
  }
  const auto is_profile = [](const std::string& it) { return it.starts_with("seccomp"); };
  if (sandbox.privileged() || std::ranges::any_of(sandbox.security_options(), is_profile)) return;
  const bool administers =
      std::ranges::any_of(capabilities, [](const std::string& it) { return it == "ALL" || it.ends_with("SYS_ADMIN"); });
  config["SecurityOpt"].push_back("seccomp=" + (administers ? "unconfined" : seccomp_profile()));
}

Json host_config(const RankInstance& instance, const NodeFolders& folders) {
  const v1::Sandbox& sandbox = instance.spec.sandbox();
  Json config{{"Init", true},
              {"NetworkMode", "host"},
              {"IpcMode", sandbox.host_ipc() ? "host" : "private"},
              {"ShmSize", sandbox.shm_bytes() != 0 ? sandbox.shm_bytes() : kSharedMemoryBytes},
              {"Mounts", mounts_of(instance, folders)},
              {"LogConfig", {{"Type", "json-file"}, {"Config", {{"max-size", "16m"}, {"max-file", "3"}}}}}};
  add_devices(instance.spec, config);
  add_limits(instance.spec, config);
  add_privileges(instance.spec, folders, config);
  return config;
}

// The steps run as root in any case. The entrypoint changes to the user for the command.
Json environment(const v1::Sandbox& sandbox, const NodeFolders& folders) {
  std::string user = sandbox.user() == "$SHELL_USER" ? folders.owner : sandbox.user();
  if (core::to_integer(user)) user += ":0";
  return {fmt::format("SPARKD_DIR={}", kControlDirMount), "SPARKD_MODS=/workspace/mods", "SPARKD_USER=" + user,
          "HOME=/root", fmt::format("HF_HOME={}", user.empty() ? core::kModelCacheForRoot : core::kModelCacheForAll)};
}

}  // namespace

std::string seccomp_file(const v1::Sandbox& sandbox) {
  for (const std::string& option : sandbox.security_options()) {
    std::string file = seccomp_file_in(option);
    if (file.empty()) continue;
    // Other launchers call `docker run` over SSH, and so from the home folder.
    if (!file.starts_with('/') && !file.starts_with("~/")) file.insert(0, "~/");
    return file;
  }
  return "";
}

std::string container_name(const RankInstance& instance) {
  return core::container_name(instance.spec.workload(), instance.spec.rank(), instance.group);
}

std::string container_request(const RankInstance& instance, const std::string& node_id, const NodeFolders& folders,
                              const std::string& image) {
  const v1::Sandbox& sandbox = instance.spec.sandbox();
  Json request{{"Image", sandbox.image()},
               {"User", "0:0"},
               {"WorkingDir", sandbox.working_dir()},
               {"Env", environment(sandbox, folders)},
               {"StopSignal", "SIGTERM"},
               {"Healthcheck", {{"Test", Json::array({"NONE"})}}},
               {"Labels",
                {{kNodeLabel, node_id},
                 {"sparkd.workload", instance.spec.workload()},
                 {"sparkd.group", instance.group},
                 {"sparkd.rank", std::to_string(instance.spec.rank())}}},
               {"HostConfig", host_config(instance, folders)}};
  for (const v1::Setting& label : sandbox.labels()) request["Labels"].emplace(label.key(), label.value());
  const auto text = [&] { return request.dump(-1, ' ', false, Json::error_handler_t::replace); };
  // The hash names the entrypoint of 0.1.0, so that its containers are reused and their mods need not run again.
  request.update(Json{{"Entrypoint", Json::array({"bash"})}, {"Cmd", Json::array({"/sparkd/entry.sh"})}});
  const std::string hash = platform::sha256_hex(text());
  request["Entrypoint"] = Json::array({Path(kControlDirMount) / entry::kProgramFile});
  request.erase("Cmd");
  request["Labels"][kRequestLabel] = hash;
  add_unhashed_rights(instance.spec, folders, request["HostConfig"]);
  add_driver_cache(instance.spec, folders, request["HostConfig"]);
  if (!image.empty()) request["Image"] = image;
  return text();
}

}  // namespace sparkd::agent
