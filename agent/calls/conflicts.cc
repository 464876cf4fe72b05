#include <set>

#include <re2/re2.h>

#include "agent/calls/checkup.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

using Leftover = v1::Checkup::Leftover;
using platform::list_folder;

std::string text_of(const Path& file) {
  return platform::read_file(file, platform::kMiB).value_or("");
}

void add_conflict(v1::Checkup& checkup, Leftover::Kind kind, const std::string& name, const std::string& detail) {
  Leftover& leftover = *checkup.add_leftovers();
  leftover.set_kind(kind);
  leftover.set_name(name);
  leftover.set_detail(detail);
}

// Only the program's name is taken, since its arguments may hold a key.
std::string launcher_in(const std::string& text, const char* line_start) {
  const RE2 line(fmt::format(R"((?m)^\s*{}.*?(sparkrun|launch-cluster\.sh|run-recipe\.(?:sh|py)|vllm serve|vllm_node|)"
                             R"(sglang\.launch_server))",
                             line_start),
                 RE2::Latin1);
  std::string program;
  RE2::PartialMatch(text, line, &program);
  return program;
}

// A link in a `.wants` folder enables a unit. The link is absolute, so under a sysroot only its name is used.
std::set<std::string> enabled_units(const Path& folder) {
  std::set<std::string> units;
  for (const std::string& target : list_folder(folder)) {
    for (const std::string& unit : target.ends_with(".wants") ? list_folder(folder / target) : core::Strings())
      units.insert(unit);
  }
  return units;
}

void add_units(const Path& folder, Leftover::Kind kind, v1::Checkup& checkup) {
  for (const std::string& unit : enabled_units(folder)) {
    const size_t at = unit.find('@');
    const std::string text =
        text_of(folder / unit) + (at != std::string::npos ? text_of(folder / (unit.substr(0, at) + "@.service")) : "");
    const std::string program = launcher_in(core::replace_all(text, "\\\n", " "), "ExecStart(?:Pre|Post)?=");
    if (!program.empty() || unit.starts_with("sparkrun"))
      add_conflict(checkup, kind, unit, program.empty() ? "sparkrun" : program);
  }
}

void add_earlyooms(const Path& root, v1::Checkup& checkup) {
  for (const std::string& pid : list_folder(root / "proc")) {
    if (!core::to_integer(pid) || platform::read_attribute(root / "proc" / pid / "comm") != "earlyoom") continue;
    const core::Strings words = core::split(text_of(root / "proc" / pid / "cmdline"), '\0');
    if (words.front().empty()) continue;  // The process has ended.
    v1::Checkup::Earlyoom& found = *checkup.add_earlyooms();
    found.mutable_arguments()->Assign(words.begin() + 1, words.end());
    found.set_contained(core::contains(text_of(root / "proc" / pid / "cgroup"), "docker"));
  }
  if (!checkup.earlyooms().empty() || !enabled_units(root / "etc/systemd/system").contains("earlyoom.service")) return;
  static const RE2 setting(R"((?m)^EARLYOOM_ARGS=["']?([^"\n]*))", RE2::Latin1);
  std::string arguments;
  RE2::PartialMatch(text_of(root / "etc/default/earlyoom"), setting, &arguments);
  const core::Strings words = core::words_of(core::replace_all(arguments, "'", ""));
  checkup.add_earlyooms()->mutable_arguments()->Assign(words.begin(), words.end());
}

}  // namespace

void add_conflicts(const Path& root, const Owner& owner, v1::Checkup& checkup) {
  add_earlyooms(root, checkup);
  add_units(root / "etc/systemd/system", Leftover::UNIT, checkup);
  add_units(root / owner.account.home.relative_path() / ".config/systemd/user", Leftover::USER_UNIT, checkup);
  const Path crontabs = root / "var/spool/cron/crontabs";
  for (const std::string& user : list_folder(crontabs)) {
    if (const std::string program = launcher_in(text_of(crontabs / user), "@reboot"); !program.empty())
      add_conflict(checkup, Leftover::CRONTAB, user, program);
  }
}

void add_conflicting_containers(ContainerRuntime& containers, v1::Checkup& checkup) {
  static const RE2 launched("vllm_node.*|sparkrun_.*");
  static const RE2 serves(
      R"(vllm["',\s]+serve|vllm\.entrypoints|sglang(\.launch_server| serve)|trtllm-serve|llama-server)");
  const auto is_engine = [](const Container& it) {
    return RE2::FullMatch(it.name, launched) || RE2::PartialMatch(it.command, serves);
  };
  for (const Container& it : containers.foreign_containers(is_engine))
    add_conflict(checkup, Leftover::CONTAINER, it.name, it.image);
}

}  // namespace sparkd::agent
