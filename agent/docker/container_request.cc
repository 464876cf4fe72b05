#include "agent/docker/container_request.h"

#include <algorithm>
#include <map>
#include <set>

#include "agent/docker/json.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

constexpr const char* kBox = "/sparkd";
constexpr const char* kModelCache = "/root/.cache/huggingface";
constexpr uint64_t kSharedMemoryBytes = uint64_t{32} << 30U;  // A ceiling; unused pages cost nothing.

Json mounts_of(const Site& site, const NodeFolders& folders) {
  std::map<std::string, Json> by_target;
  const auto bind = [&](const std::string& source, const std::string& target, bool read_only) {
    by_target[target] = {{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}};
  };
  bind(folders.model_cache, kModelCache, false);
  bind(folders.model_cache, "/cache/huggingface", false);  // Where sparkrun's recipes expect it.
  for (const v1::Mount& mount : folders.mounts) bind(mount.source(), mount.target(), mount.read_only());
  bind(site.box().folder(), kBox, true);
  bind(site.box().progress_file(), Path(kBox) / site.box().progress_file().filename(), false);
  Json mounts = Json::array();
  for (const auto& [target, mount] : by_target) mounts.push_back(mount);
  return mounts;
}

Json host_config(const Site& site, const NodeFolders& folders) {
  const v1::Sandbox& sandbox = site.spec.sandbox();
  Json config{{"Init", true},
              {"NetworkMode", "host"},
              {"IpcMode", sandbox.host_ipc() ? "host" : "private"},
              {"ShmSize", sandbox.shm_bytes() != 0 ? sandbox.shm_bytes() : kSharedMemoryBytes},
              {"Privileged", sandbox.privileged()},
              {"Mounts", mounts_of(site, folders)},
              {"LogConfig", {{"Type", "json-file"}, {"Config", {{"max-size", "16m"}, {"max-file", "3"}}}}}};
  std::set<std::string> capabilities(sandbox.capabilities().begin(), sandbox.capabilities().end());
  if (site.spec.gpus()) {
    config["DeviceRequests"] =
        Json::array({{{"Driver", ""}, {"Count", -1}, {"Capabilities", Json::array({Json::array({"gpu"})})}}});
  }
  for (const std::string& file : site.spec.rdma_device_files()) {
    config["Devices"].push_back({{"PathOnHost", file}, {"PathInContainer", file}, {"CgroupPermissions", "rwm"}});
  }
  if (!site.spec.rdma_device_files().empty()) {
    capabilities.insert("IPC_LOCK");
    config["Ulimits"] = Json::array({{{"Name", "memlock"}, {"Soft", -1}, {"Hard", -1}}});
  }
  if (!capabilities.empty()) config["CapAdd"] = capabilities;
  const bool administers =
      std::ranges::any_of(capabilities, [](const std::string& it) { return it == "ALL" || it.ends_with("SYS_ADMIN"); });
  if (!sandbox.privileged())
    config["SecurityOpt"] = Json::array({"seccomp=" + (administers ? "unconfined" : seccomp_profile())});
  return config;
}

}  // namespace

std::string container_name(const Site& site) {
  return fmt::format("sparkd-{}-{}-{}", site.spec.workload(), site.spec.rank(), site.group);
}

std::string container_request(const Site& site, const std::string& node_id, const NodeFolders& folders) {
  Json request{{"Image", site.spec.sandbox().image()},
               {"Entrypoint", Json::array({"bash"})},
               {"Cmd", Json::array({Path(kBox) / site.box().script_file().filename()})},
               {"User", "0:0"},
               {"WorkingDir", site.spec.sandbox().working_dir()},
               {"Env",
                {fmt::format("SPARKD_DIR={}", kBox), "SPARKD_MODS=/workspace/mods", "HOME=/root",
                 fmt::format("HF_HOME={}", kModelCache)}},
               {"StopSignal", "SIGTERM"},
               {"Healthcheck", {{"Test", Json::array({"NONE"})}}},
               {"Labels",
                {{kNodeLabel, node_id},
                 {"sparkd.workload", site.spec.workload()},
                 {"sparkd.group", site.group},
                 {"sparkd.rank", std::to_string(site.spec.rank())}}},
               {"HostConfig", host_config(site, folders)}};
  const auto text = [&] { return request.dump(-1, ' ', false, Json::error_handler_t::replace); };
  const std::string hash = platform::sha256_hex(text());
  request["Labels"][kRequestLabel] = hash;
  return text();
}

}  // namespace sparkd::agent
