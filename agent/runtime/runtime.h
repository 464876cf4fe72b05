#pragma once

#include "agent/runtime/executor.h"
#include "agent/runtime/image_store.h"

namespace sparkd::agent {

struct Container {
  std::string name;
  std::string image;
  std::string command;
};

// The node's container daemon. Every method blocks, and may be called from any thread.
class ContainerRuntime {
 public:
  virtual ~ContainerRuntime() = default;

  virtual Executor& executor() = 0;
  virtual ImageStore& images() = 0;
  // Asks the daemon for its version. An error means that it cannot be used now.
  virtual Result<std::string> version() = 0;
  // Returns the name of the process's container, or nothing if the process is in none, or in the agent's own.
  virtual std::string container_of(pid_t pid) = 0;
  // Lists the containers that match, that sparkd did not make, and that run now or will after the next boot.
  virtual std::vector<Container> foreign_containers(const std::function<bool(const Container&)>& matches) = 0;
};

// All that the agent knows of how ranks run: in containers, or as local processes. Any thread may use it.
struct Runtime {
  std::unique_ptr<ContainerRuntime> containers;
  std::unique_ptr<Executor> processes;

  Executor& executor(const v1::RankSpec& spec) const {
    return spec.sandbox().executor() == v1::LOCAL ? *processes : containers->executor();
  }
};

}  // namespace sparkd::agent
