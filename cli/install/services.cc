#include "cli/install/services.h"

#include <sys/stat.h>
#include <unistd.h>

#include <re2/re2.h>

#include "cli/connection/background.h"
#include "cli/connection/client.h"
#include "platform/ownership.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

constexpr const char* kControllerUser = "sparkd";

std::string unit_of(const std::string& role) {
  return fmt::format("sparkd-{}.service", role);
}

Result<> run_tool(const core::Strings& words, const std::string& remedy) {
  const platform::CapturedOutput finished = TRY(platform::run_captured(words));
  if (finished.status == 0) return {};
  Failure failure = fail(fmt::format("`{}` failed", core::join(words, " ")), remedy);
  failure.value().output = core::split(core::trim(finished.output), '\n');
  return failure;
}

Result<> start_unit(const std::string& role) {
  const std::string unit = unit_of(role);
  const std::string remedy = fmt::format("mend what its log says, or {}, and try again", settings_file(role).native());
  TRY(run_tool({"systemctl", "enable", unit}, remedy));
  Result<> started = run_tool({"systemctl", "start", unit}, remedy);
  if (!started) {
    (void)run_tool({"systemctl", "stop", unit}, "");
    const auto log = platform::run_captured({"journalctl", "--no-pager", "--output=cat", "--lines=12", "--unit", unit});
    started.error().output = core::split(core::trim(log.value_or(platform::CapturedOutput()).output), '\n');
  }
  return started;
}

Result<> start_without_systemd(const std::string& role) {
  const Path folder = service_folder(role);
  ServiceSettings settings = TRY(read_settings(role));
  BackgroundDaemon daemon{role, folder, Path("/var/log") / fmt::format("sparkd-{}.log", role),
                          core::words_of(settings["SPARKD_OPTIONS"])};
  settings.emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  if (role == "controller") {
    daemon.account = TRY(platform::find_account(kControllerUser));
    settings.emplace("XDG_STATE_HOME", "/var/lib");
  }
  for (const auto& [name, value] : settings) daemon.environment.push_back(fmt::format("{}={}", name, value));
  return start_in_background(daemon, [&] {
    return role == "controller" ? Client::connect(folder / platform::kSocketFile).has_value()
                                : platform::lock_holder(folder).has_value();
  });
}

}  // namespace

Path service_folder(const std::string& role) {
  return Path(platform::kSystemRoot) / role;
}

Path settings_file(const std::string& role) {
  return Path("/etc/sparkd") / (role + ".env");
}

ServiceSettings parse_settings(const std::string& text) {
  static const RE2 assignment(R"re(\s*(\w+)=(?:"(.*)"|'(.*)'|(.*?))\s*)re", RE2::Latin1);
  static const RE2 escape(R"(\\(["\\$`]))", RE2::Latin1);
  ServiceSettings settings;
  for (const std::string& line : core::split(text, '\n')) {
    std::string name;
    std::string quoted;
    std::string literal;
    std::string bare;
    if (!RE2::FullMatch(line, assignment, &name, &quoted, &literal, &bare)) continue;
    RE2::GlobalReplace(&quoted, escape, R"(\1)");
    settings[name] = quoted.append(literal).append(bare);
  }
  return settings;
}

std::string with_settings(const std::string& text, ServiceSettings changes) {
  static const RE2 special(R"(["\\$`])", RE2::Latin1);
  std::string result;
  for (const std::string& line : core::split(core::trim(text), '\n')) {
    const ServiceSettings own = parse_settings(line);
    if (own.empty() || !changes.contains(own.begin()->first)) result += line + "\n";
  }
  for (auto& [name, value] : changes) {
    RE2::GlobalReplace(&value, special, R"(\\\0)");
    result += fmt::format("{}=\"{}\"\n", name, value);
  }
  return result;
}

std::string with_option(const std::string& options, const std::string& flag, const std::string& value) {
  core::Strings words = core::words_of(options);
  std::erase_if(words, [&](const std::string& it) { return it.starts_with(flag + "="); });
  if (const auto old = std::ranges::find(words, flag); words.end() - old > 1) words.erase(old, old + 2);
  words.insert(words.end(), {flag, value});
  return core::join(words, " ");
}

Result<ServiceSettings> read_settings(const std::string& role) {
  if (!platform::exists(settings_file(role))) return ServiceSettings();
  return platform::read_file(settings_file(role)).map(parse_settings);
}

Result<> change_settings(const std::string& role, const ServiceSettings& changes) {
  const Path file = settings_file(role);
  const std::string heading =
      fmt::format("# The options of `sparkd {}`, and its variables. Restart it after a change.", role);
  TRY(platform::make_folder(file.parent_path(), 0755));
  // The file may hold tokens, and only root and systemd read it.
  return platform::write_file_durably(
      file, with_settings(platform::exists(file) ? TRY(platform::read_file(file)) : heading, changes), 0600);
}

Result<> chown_controller_folder() {
  const Path folder = service_folder("controller");
  if (!platform::find_account(kControllerUser)) {
    TRY(run_tool(
        {"useradd", "--system", "--user-group", "--home-dir", folder, "--shell", "/usr/sbin/nologin", kControllerUser},
        "make the system user `sparkd` by hand"));
  }
  const platform::Account account = TRY(platform::find_account(kControllerUser));
  TRY(platform::make_folder(folder));
  if (::lchown(folder.c_str(), account.uid, account.gid) != 0)
    return platform::system_failure("give the folder to its user", folder.native());
  platform::chown_to_folder_owner(folder);
  return {};
}

bool has_units() {
  return platform::is_folder("/run/systemd/system") && run_tool({"systemctl", "cat", unit_of("agent")}, "");
}

Result<> start_service(const std::string& role) {
  return has_units() ? start_unit(role) : start_without_systemd(role);
}

Result<> stop_service(const std::string& role) {
  if (has_units()) TRY(run_tool({"systemctl", "stop", unit_of(role)}, "see `systemctl status`"));
  return end_daemon(service_folder(role));
}

}  // namespace sparkd::cli
