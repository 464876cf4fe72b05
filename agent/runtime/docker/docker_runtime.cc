#include "agent/runtime/docker/docker_runtime.h"

#include <re2/re2.h>

#include "agent/runtime/docker/container_request.h"
#include "agent/runtime/docker/docker_executor.h"
#include "agent/runtime/docker/images.h"
#include "agent/runtime/docker/json.h"

namespace sparkd::agent {
namespace {

std::string container_id_of(const std::string& process) {
  static const RE2 id(R"((?:docker[-/])([0-9a-f]{64})(?:\.scope)?\n)");
  std::string found;
  RE2::PartialMatch(platform::read_file(fmt::format("/proc/{}/cgroup", process)).value_or(""), id, &found);
  return found;
}

class DockerRuntime final : public ContainerRuntime {
 public:
  DockerRuntime(std::string host, std::string node_id, Owner owner, Path caches)
      : docker_(std::move(host)),
        executor_(make_docker_executor(docker_, std::move(node_id), std::move(owner), std::move(caches))) {}

  Executor& executor() override { return *executor_; }
  ImageStore& images() override { return images_; }
  Result<std::string> version() override { return docker_.handshake(); }

  std::string container_of(pid_t pid) override {
    const std::string id = container_id_of(std::to_string(pid));
    if (id.empty() || id == container_id_of("self")) return "";
    const std::string name = text_at(get_quickly("/containers/" + id + "/json"), "/Name");
    return name.empty() ? id.substr(0, 12) : name.substr(1);
  }

  std::vector<Container> foreign_containers(const std::function<bool(const Container&)>& matches) override {
    std::vector<Container> found;
    const Json all = get_quickly("/containers/json?all=1");
    for (const Json& entry : all.is_array() ? all : Json::array()) {
      const std::string name = text_at(entry, "/Names/0");
      if (name.empty() || value_at(entry, "/Labels").contains(kNodeLabel)) continue;
      const Container container{name.substr(1), text_at(entry, "/Image"), text_at(entry, "/Command")};
      const std::string path = "/containers/" + text_at(entry, "/Id") + "/json";
      if (matches(container) && (core::has(core::words_of("running restarting paused"), text_at(entry, "/State")) ||
                                 text_at(get_quickly(path), "/HostConfig/RestartPolicy/Name") == "always"))
        found.push_back(container);
    }
    return found;
  }

 private:
  // Returns null unless Docker answers within a second.
  Json get_quickly(const std::string& path) {
    const auto reply = docker_.send({.url = path, .timeout = std::chrono::seconds(1)});
    return reply && reply->ok() ? parse_json(reply->body) : Json();
  }

  DockerApi docker_;
  DockerImages images_{docker_};
  const std::unique_ptr<Executor> executor_;
};

}  // namespace

std::unique_ptr<ContainerRuntime> make_docker_runtime(std::string host, std::string node_id, Owner owner, Path caches) {
  return std::make_unique<DockerRuntime>(std::move(host), std::move(node_id), std::move(owner), std::move(caches));
}

}  // namespace sparkd::agent
