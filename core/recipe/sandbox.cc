#include "core/recipe/sandbox.h"

#include <algorithm>

#include <re2/re2.h>

namespace sparkd::core {
namespace {

// Docker's notation: 512m, 32gb, 64GiB.
Result<uint64_t> parse_size(const std::string& text) {
  static const RE2 size(R"((\d{1,12}(?:\.\d+)?) ?([kmgt]?)i?b?)");
  constexpr double kLargest = 1e15;
  double number = 0;
  std::string unit;
  if (RE2::FullMatch(lower(text), size, &number, &unit)) {
    const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit) + 1;
    number *= static_cast<double>(uint64_t{1} << (10 * power));
  }
  if (number < 1 || number > kLargest) return bad_input(fmt::format("`{}` is not a size", text), "write it like 32gb");
  return static_cast<uint64_t>(number);
}

// Settings that sparkd always makes this way. Asking for something else gets a warning.
void expect(Reader& config, const std::string& key, const Strings& accepted, std::string_view instead) {
  const Value* value = config.value(key);
  if (value != nullptr && std::ranges::count(accepted, python_text(*value)) == 0) {
    config.warn(*value, fmt::format("`{}` has no effect: {}", key, instead));
  }
}

Result<> read_config(Reader& config, v1::Sandbox& sandbox) {
  for (const std::string& volume : TRY(config.texts("volumes"))) {
    *sandbox.add_mounts() = TRY(at(config.place("volumes"), parse_mount(volume)));
  }
  for (const std::string& capability : TRY(config.texts("cap_add"))) sandbox.add_capabilities(capability);
  sandbox.set_working_dir(TRY(config.text("working_dir")).value_or(""));
  sandbox.set_privileged(TRY(config.flag("privileged")).value_or(false));
  sandbox.set_host_ipc(TRY(config.text("ipc")) == "host");
  if (const auto size = TRY(config.text("shm_size")))
    sandbox.set_shm_bytes(TRY(at(config.place("shm_size"), parse_size(*size))));
  expect(config, "user", {"root", "0", "0:0"}, "ranks run as root in their containers");
  expect(config, "gpus", {"all"}, "a rank gets every GPU of its node");
  expect(config, "network", {"host"}, "ranks use their node's network");
  expect(config, "entrypoint", {""}, "the image's entrypoint is never run");
  config.warn_unsupported({"ulimit", "devices", "security_opt", "labels", "memory_limit", "auto_remove",
                           "restart_policy", "gpu_access_mode", "env_file", "command_prefix"});
  return config.finish();
}

}  // namespace

Result<v1::Executor> parse_executor(std::string_view text) {
  if (lower(text) == "docker") return v1::DOCKER;
  if (lower(text) == "local") return v1::LOCAL;
  return bad_input(fmt::format("there is no executor `{}`", text), "use `docker` or `local`");
}

Result<v1::Mount> parse_mount(std::string_view text) {
  Strings parts = split(text, ':');
  v1::Mount mount;
  if (parts.size() > 1 && (parts.back() == "ro" || parts.back() == "rw")) {
    mount.set_read_only(parts.back() == "ro");
    parts.pop_back();
  }
  const bool source_is_absolute = parts.front().starts_with('/') || parts.front().starts_with("~/");
  if (parts.size() > 2 || !source_is_absolute || !parts.back().starts_with('/')) {
    return bad_input(fmt::format("`{}` is not a mount", text),
                     "write /on/the/node:/in/the/container, with :ro if wanted");
  }
  mount.set_source(parts.front());
  mount.set_target(parts.back());
  return mount;
}

Result<v1::Sandbox> read_sandbox(Reader& recipe) {
  v1::Sandbox sandbox;
  sandbox.set_image(std::string(trim(TRY(recipe.text("container")).value_or(""))));
  const std::string executor = TRY(recipe.text("executor")).value_or("docker");
  sandbox.set_executor(TRY(at(recipe.place("executor"), parse_executor(executor))));
  Reader config = TRY(recipe.map("executor_config"));
  TRY(read_config(config, sandbox));
  return sandbox;
}

}  // namespace sparkd::core
