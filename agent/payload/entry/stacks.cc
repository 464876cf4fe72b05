#include <map>

#include "agent/payload/entry/protocol.h"
#include "agent/payload/entry/python_process.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

// Returns the last word of that line in /proc/PID/status.
std::string status_of(const Path& process, const std::string& key) {
  for (const std::string& line : read_fields(open_if_readable(process / "status"), '\n')) {
    if (line.starts_with(key + ":")) return line.substr(line.rfind('\t') + 1);
  }
  return "";
}

// Engines give their processes titles such as VLLM::EngineCore. Any other command line could hold a secret.
std::string title_of(const Path& process) {
  std::string title = read_field(open_if_readable(process / "cmdline"), '\0').value_or("");
  title = title.substr(0, title.find_first_of(" \n"));
  return title.find("::") != std::string::npos ? title : status_of(process, "Name");
}

void print_process(pid_t pid) {
  const std::vector<Strings> stacks = read_python_stacks(pid);
  if (stacks.empty()) return;
  const Path process = "/proc/" + std::to_string(pid);
  const bool stopped = status_of(process, "State").starts_with('T');
  // The engine's log has the PID that the process has in its own namespace.
  std::printf("%s %s (pid %s%s)\n", kProcessLine, title_of(process).c_str(), status_of(process, "NSpid").c_str(),
              stopped ? ", stopped" : "");
  for (const Strings& frames : stacks) {
    std::printf("%s\n", kThreadLine);
    for (const std::string& frame : frames) std::printf("%s %s\n", kFrameLine, frame.c_str());
  }
  (void)std::fflush(stdout);
}

}  // namespace

void print_stacks(int root) {
  std::multimap<std::string, pid_t> children;
  for (const auto& folder : std::filesystem::directory_iterator("/proc")) {
    const std::string name = folder.path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos)
      children.emplace(status_of(folder, "PPid"), std::stoi(name));
  }
  std::vector<pid_t> tree{root};
  for (size_t at = 0; at < tree.size(); ++at) {
    while (const auto child = children.extract(std::to_string(tree[at]))) tree.push_back(child.mapped());
  }
  for (; !tree.empty(); tree.pop_back()) print_process(tree.back());
}

}  // namespace entry
