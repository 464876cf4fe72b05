#include "core/recipe/sandbox.h"

#include <re2/re2.h>

#include "core/recipe/sections.h"
#include "core/shell/scan.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// Returns 0 if the key is absent.
Result<uint64_t> read_size(Reader& config, const std::string& key) {
  const std::optional<std::string> text = TRY(config.text(key));
  if (!text || has(Strings{"", "0", "-1"}, *text)) return 0;
  const uint64_t bytes = parse_size(*text).value_or(0);
  if (bytes == 0) return Reader::wrong(*config.value(key), "a size", key + ": 32gb");
  return bytes;
}

// Warns if the recipe asks for another value of a setting that sparkd always makes one way.
void expect(Reader& config, const std::string& key, const Strings& accepted, std::string_view instead) {
  const Value* value = config.value(key);
  if (value != nullptr && !has(accepted, lower(python_text(*value))))
    config.warn(*value, fmt::format("`{}` has no effect: {}", key, instead));
}

// Reads NAME=VALUE items, or a map.
Result<Strings> read_pairs(Reader& config, const std::string& key) {
  const Value* value = config.value(key);
  if (value == nullptr || value->kind != Value::Kind::kMap) return config.texts(key);
  Strings pairs;
  for (const Value& member : value->items) pairs.push_back(member.key + "=" + TRY(Reader::scalar(member)));
  return pairs;
}

Result<> read_limits(Reader& config, v1::Sandbox& sandbox) {
  static const RE2 pattern(R"(([a-z]+)=(-?\d{1,18})(?::(-?\d{1,18}))?)");
  for (const std::string& text : TRY(read_pairs(config, "ulimit"))) {
    v1::Ulimit& limit = *sandbox.add_ulimits();
    int64_t soft = 0;
    std::string hard;
    if (!RE2::FullMatch(replace_all(text, "unlimited", "-1"), pattern, limit.mutable_name(), &soft, &hard)) {
      return bad_input(fmt::format("`{}` is not a limit", text), "write it like nofile=65535:65535 or memlock=-1",
                       config.place("ulimit"));
    }
    limit.set_soft(soft);
    limit.set_hard(to_integer(hard).value_or(soft));
  }
  sandbox.set_shm_bytes(TRY(read_size(config, "shm_size")));
  sandbox.set_memory_bytes(TRY(read_size(config, "memory_limit")));
  sandbox.set_memory_and_swap_bytes(TRY(read_size(config, "memory_swap_limit")));
  sandbox.set_most_processes(TRY(config.count("pids_limit")).value_or(0));
  return {};
}

Result<> read_access(Reader& config, v1::Sandbox& sandbox) {
  for (const std::string& volume : TRY(config.texts("volumes")))
    *sandbox.add_mounts() = TRY(at(config.place("volumes"), parse_mount(volume)));
  for (const std::string& device : TRY(config.texts("devices"))) {
    if (device.starts_with("nvidia.com/gpu=")) {
      sandbox.set_gpus(v1::Sandbox::CDI);
    } else {
      *sandbox.add_devices() = TRY(at(config.place("devices"), parse_mount(device)));
    }
  }
  for (const std::string& capability : TRY(config.texts("cap_add"))) sandbox.add_capabilities(printable(capability));
  for (const std::string& option : TRY(config.texts("security_opt"))) sandbox.add_security_options(option);
  sandbox.set_privileged(TRY(config.flag("privileged")).value_or(false));
  sandbox.set_host_ipc(lower(TRY(config.text("ipc")).value_or("")) == "host");
  expect(config, "ipc", {"host", "private", "shareable"}, "IPC is the host's or private");
  if (const std::string user = TRY(config.text("user")).value_or("root");
      !has(Strings{"root", "root:root", "0", "0:0"}, user))
    sandbox.set_user(user);

  if (lower(TRY(config.text("gpu_access_mode")).value_or("")) == "cdi") sandbox.set_gpus(v1::Sandbox::CDI);
  expect(config, "gpu_access_mode", {"gpus", "cdi"}, "it is `gpus` or `cdi`");
  if (const Value* gpus = config.value("gpus"); gpus != nullptr && !gpus->truthy()) {
    sandbox.set_gpus(v1::Sandbox::NONE);
  } else {
    expect(config, "gpus", {"all", "1", "device=0"}, "a rank gets every GPU of its node");
  }
  return {};
}

Result<> read_container_config(Reader& config, v1::Sandbox& sandbox) {
  TRY(read_limits(config, sandbox));
  TRY(read_access(config, sandbox));
  for (const std::string& text : TRY(read_pairs(config, "labels"))) {
    if (text.starts_with("sparkd."))
      return bad_input("labels that start with `sparkd.` are sparkd's own", "rename it", config.place("labels"));
    v1::Setting& label = *sandbox.add_labels();
    label.set_key(text.substr(0, text.find('=')));
    label.set_value(text.substr(std::min(text.size(), label.key().size() + 1)));
  }
  expect(config, "network", {"host"}, "ranks use their node's network");
  expect(config, "entrypoint", {"", "[]"}, "the command is run by bash, and the image's entrypoint never");
  expect(config, "restart_policy", {"false", "no"}, "sparkd restarts all ranks together");
  config.warn_unsupported({"auto_remove"}, "a container is kept for its log until `sparkd rm`");
  return {};
}

Result<> read_runtime_cache(Reader& top, RuntimeCache& cache) {
  const Value* value = top.value("runtime_cache");
  cache.asked = value != nullptr;
  if (value != nullptr && value->is_scalar()) {
    cache.enabled = TRY(top.flag("runtime_cache")).value_or(true);
    return {};
  }
  Reader section = TRY(top.map("runtime_cache"));
  cache.enabled = TRY(section.flag("enabled")).value_or(true);
  if (std::string folder = TRY(section.path("dir")); !folder.empty()) cache.folder = std::move(folder);
  cache.by_model = TRY(section.flag("key_by_model")).value_or(true);
  cache.by_image = TRY(section.flag("key_by_image")).value_or(false);
  section.warn_unsupported({"prune"}, "sparkd deletes no caches");
  return section.finish();
}

Result<> read_node_images(Reader& top, Recipe& recipe) {
  for (const Value* written : top.items("containers")) {
    Reader entry = TRY(top.open(*written));
    v1::Setting& image = recipe.node_images.emplace_back();
    image.set_key(TRY(entry.text("host")).value_or(""));
    image.set_value(TRY(entry.text("image")).value_or(""));
    if (image.key().empty() || image.value().empty())
      return Reader::wrong(*written, "an image for a host", "{host: spark-2, image: NAME}");
    TRY(entry.finish());
  }
  return {};
}

}  // namespace

bool is_executor_list(const std::string& key) {
  return has(words_of("volumes devices cap_add security_opt ulimit labels"), key);
}

bool is_executor_key(const std::string& key) {
  return is_executor_list(key) ||
         has(words_of(
                 "auto_remove restart_policy privileged user gpus gpu_access_mode ipc network shm_size memory_limit "
                 "memory_swap_limit pids_limit entrypoint working_dir env_file command_prefix"),
             key);
}

Result<v1::Executor> parse_executor(std::string_view text) {
  if (lower(text) == "docker") return v1::DOCKER;
  if (lower(text) == "local") return v1::LOCAL;
  return bad_input(fmt::format("sparkd has no executor `{}`", text), "use `docker` or `local`");
}

Result<v1::Mount> parse_mount(std::string_view text) {
  static const RE2 options("(?:(?:ro|[rwm]+|z|Z|r?private|cached|delegated|consistent),?)+");
  // The other launchers call Docker from the home folder.
  static const RE2 home(R"(^(\$HOME|\$\{HOME\}|\.)/)");
  static const RE2 volume(R"([[:alnum:]][\w.-]+)");
  Strings parts = split(text, ':');
  RE2::Replace(&parts.front(), home, "~/");
  v1::Mount mount;
  if (parts.size() > 1 && RE2::FullMatch(parts.back(), options)) {
    mount.set_read_only(has(split(parts.back(), ','), "ro") || parts.back() == "r");
    parts.pop_back();
  }
  if (parts.size() == 1 && parts.front().starts_with("~/")) parts.push_back("/root" + parts.front().substr(1));
  const bool has_source =
      parts.front().starts_with('/') || parts.front().starts_with("~/") || RE2::FullMatch(parts.front(), volume);
  if (parts.size() > 2 || !has_source || !parts.back().starts_with('/')) {
    return bad_input(fmt::format("`{}` is not a mount", text),
                     "write /on/the/node:/in/the/container, with :ro if wanted");
  }
  while (parts.back().size() > 1 && parts.back().ends_with('/')) parts.back().pop_back();
  mount.set_source(parts.front());
  mount.set_target(parts.back());
  return mount;
}

Result<> read_sandbox(Reader& top, Recipe& recipe) {
  v1::Sandbox& sandbox = recipe.sandbox;
  sandbox.set_image(std::string(trim(TRY(top.text("container")).value_or(""))));
  sandbox.set_executor(TRY(at(top.place("executor"), parse_executor(TRY(top.text("executor")).value_or("docker")))));
  TRY(read_node_images(top, recipe));
  TRY(read_runtime_cache(top, recipe.runtime_cache));

  Reader config = TRY(top.map("executor_config"));
  sandbox.set_working_dir(TRY(config.text("working_dir")).value_or(""));
  recipe.command_prefix = TRY(config.text("command_prefix")).value_or("");
  if (const std::string file = TRY(config.path("env_file")); !file.empty()) {
    recipe.prelude.push_back(fmt::format("set -a && . {} && set +a", shell_path(file)));
  }
  if (sandbox.executor() == v1::DOCKER) {
    TRY(read_container_config(config, sandbox));
    // As under `docker run`, a recipe's scratch folder need not exist yet.
    for (v1::Mount& mount : *sandbox.mutable_mounts()) mount.set_create(!mount.read_only());
  } else {
    for (const Value& member : config.members()) {
      if (is_executor_key(member.key) && !has(words_of("working_dir command_prefix env_file"), member.key)) {
        config.warn_unsupported({member.key}, "the local executor has no container");
      }
    }
  }
  return config.finish();
}

}  // namespace sparkd::core
