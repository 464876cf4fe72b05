#include "agent/runtime/question.h"

#include "agent/payload/entry/protocol.h"
#include "core/model/question.h"
#include "core/shell/scan.h"

namespace sparkd::agent {
namespace {

constexpr const char* kFlagsScriptName = "list-flags.sh";
constexpr const char* kFlagsScript =
#include "list-flags.sh.inc"
    ;

// Returns shell text that fails only if the need is surely unmet.
std::string test_of_need(const std::string& need) {
  const std::string subject = need.substr(need.find(' ') + 1);
  const core::Strings words = core::words_of(subject);
  if (need.starts_with(core::kPathNeed)) return "[ -e " + core::shell_quote(subject) + " ]";
  if (need.starts_with(core::kEngineNeed) && words.size() == 3) {
    return fmt::format(
        "command -v {0} && {{ {0} -c 'import importlib.util as it, sys; sys.exit(0 if it.find_spec(sys.argv[1]) else "
        "42)' {1}; [ $? != 42 ]; }}",
        core::shell_quote(words.front()), core::shell_quote(words.back()));
  }
  core::Strings tests;
  for (const std::string& word : words) {
    if (need.starts_with(core::kEngineNeed) || need.starts_with(core::kProgramNeed))
      tests.push_back("command -v " + core::shell_quote(word));
    if (need.starts_with(core::kVariableNeed) && core::is_variable_name(word))
      tests.push_back(fmt::format("case ${{{}-}} in '' | 0 | [Ff]alse) false ;; esac", word));
  }
  return tests.empty() ? ":" : core::join(tests, " || ");
}

std::string test_of_help(const std::string& program, const std::string& package) {
  return fmt::format(R"sh(program=$(command -v {}) && read -r line <"$program" && case $line in '#!'*) )sh"
                     R"sh(grep -q -e --help -e 'parse_args(' {} "$program" ;; esac)sh",
                     core::shell_quote(program), package.empty() ? "" : "-e " + core::shell_quote("from " + package));
}

}  // namespace

std::string script_for_needs(const v1::RankSpec& spec) {
  const v1::EngineQuestion& question = spec.question();
  std::string script = "exec >/dev/null 2>&1\n";
  const auto add = [&](const std::string& test, const std::string& need) {
    script += fmt::format("{} || printf '{} %s\\n' {} >&{}\n", test, entry::kNeedUnmet, core::shell_quote(need),
                          entry::kProgressDescriptor);
  };
  for (const std::string& need : question.needs()) add(test_of_need(need), need);
  if (const auto engine = core::find_need(question.needs(), core::kEngineNeed);
      engine && !core::contains(*engine, " ") && !question.flags().empty())
    add(test_of_help(*engine, spec.engine_package()), kHelpNeed);
  return script;
}

Result<> write_script_for_flags(const Path& control_dir) {
  return platform::write_file(control_dir / kFlagsScriptName, kFlagsScript, 0644);
}

core::Strings command_for_flags(const v1::RankSpec& spec) {
  const v1::EngineQuestion& question = spec.question();
  const core::Strings lines = core::split(question.help_command(), '\n');
  return {"sh",
          "-c",
          fmt::format(R"(. "$SPARKD_DIR/{}")", kFlagsScriptName),
          kFlagsScriptName,
          spec.engine_package(),
          lines.front(),
          lines.back(),
          core::join({question.flags().begin(), question.flags().end()}, " ")};
}

}  // namespace sparkd::agent
