#include "cli/install/existing_setup.h"

#include <sys/wait.h>

#include <re2/re2.h>

#include "cli/connection/ssh.h"
#include "cli/install/services.h"
#include "core/recipe/yaml.h"

namespace sparkd::cli {
namespace {

std::string text_in(const core::Value& map, const char* key) {
  const core::Value* value = map.find(key);
  return value != nullptr && value->truthy() ? value->text : "";
}

// Reads sparkrun's default cluster, or else its only one.
void detect_sparkrun(const Path& home, ExistingSetup& found) {
  const Path folder = home / ".config/sparkrun";
  if (!platform::is_folder(folder)) return;
  core::Strings files = platform::list_folder(folder / "clusters");
  std::erase_if(files, [](const std::string& it) { return !it.ends_with(".yaml"); });
  const std::string chosen = platform::read_attribute(folder / "clusters/.default") + ".yaml";
  const Path file = folder / "clusters" / (files.size() == 1 ? files.front() : chosen);
  const core::Value cluster = core::parse_yaml(platform::read_file(file).value_or(""), file).value_or(core::Value());
  const std::string user = text_in(cluster, "user");
  if (const core::Value* hosts = cluster.find("hosts")) {
    for (const core::Value& host : hosts->items)
      found.hosts.push_back(user.empty() ? host.text : user + "@" + host.text);
  }
  if (const std::string cache = text_in(cluster, "cache_dir"); cache.starts_with('/') || cache.starts_with("~/"))
    found.model_cache = cache.starts_with('/') ? Path(cache) : home / cache.substr(2);
  found.notes.push_back(
      fmt::format("sparkrun, in {}. `sparkd registry add official` adds its recipes", folder.native()));
}

void detect_spark_vllm_docker(const Path& home, ExistingSetup& found) {
  std::vector<Path> places{home};
  for (const std::string& name : platform::list_folder(home)) places.push_back(home / name);
  for (const Path& place : places) {
    const Path folder = place / "spark-vllm-docker";
    if (!platform::exists(folder / "launch-cluster.sh")) continue;
    const std::string nodes = parse_settings(platform::read_file(folder / ".env").value_or(""))["CLUSTER_NODES"];
    if (found.hosts.empty()) found.hosts = core::words_of(core::replace_all(nodes, ",", " "));
    found.notes.push_back(
        fmt::format("spark-vllm-docker, in {0}. `sparkd run {0}/recipes/NAME.yaml` runs its recipes, with its images",
                    folder.native()));
    return;
  }
}

}  // namespace

ExistingSetup detect_setup(const Path& home, const std::string& login_cache) {
  ExistingSetup found{home / ".cache/huggingface"};
  if (login_cache.starts_with('/')) found.model_cache = login_cache;
  detect_sparkrun(home, found);
  detect_spark_vllm_docker(home, found);
  std::erase_if(found.hosts, [](const std::string& it) { return !is_ssh_destination(it); });
  const auto models = std::ranges::count_if(platform::list_folder(found.model_cache / "hub"),
                                            [](const std::string& it) { return it.starts_with("models--"); });
  found.notes.insert(found.notes.begin(), fmt::format("the model cache {}, with {}", found.model_cache.native(),
                                                      core::count_of(models, "model")));
  return found;
}

std::string login_variable(const platform::Account& user, const std::string& name) {
  static const RE2 answer(R"(sparkd-answer:(.*)\n)", RE2::Latin1);
  auto pipe = platform::make_pipe();
  if (!pipe) return "";
  // Ubuntu's .bashrc returns at once in a shell that is not interactive.
  platform::Spawn shell{
      "/usr/bin/timeout",
      {"timeout", "-s", "KILL", "5", user.shell, "-l", "-i", "-c", fmt::format("echo \"sparkd-answer:${}\"", name)},
      {"HOME=" + user.home.native(), "USER=" + user.name, "PATH=/usr/local/bin:/usr/bin:/bin"}};
  shell.output = pipe->second.get();
  shell.account = user;
  shell.own_session = true;
  const Result<pid_t> child = platform::spawn(shell);
  pipe->second = platform::Fd();
  std::string received;
  std::string value;
  while (child && !RE2::PartialMatch(received, answer, &value) && received.size() < platform::kMiB &&
         platform::wait_readable(pipe->first.get(), {}, std::chrono::seconds(5)) == platform::Wake::kReadable) {
    const std::optional<std::string> more = platform::read_some(pipe->first.get(), {});
    if (!more) break;
    received += *more;
  }
  if (child) ::waitpid(*child, nullptr, 0);
  return value;
}

}  // namespace sparkd::cli
