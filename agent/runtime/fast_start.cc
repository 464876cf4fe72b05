#include "agent/runtime/fast_start.h"

#include <nlohmann/json.hpp>

#include "core/shell/scan.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

constexpr const char* kScriptsFolder = "fast-start";

constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kFastStartScripts{{
    {
        "sitecustomize.py",
#include "sparkd_hook.py.inc"
    },
    {
        "sparkd_children.py",
#include "sparkd_children.py.inc"
    },
    {
        "sparkd_engine.py",
#include "sparkd_engine.py.inc"
    },
    {
        "sparkd_flags.py",
#include "sparkd_flags.py.inc"
    },
    {
        "sparkd_handover.py",
#include "sparkd_handover.py.inc"
    },
    {
        "sparkd_imports.py",
#include "sparkd_imports.py.inc"
    },
    {
        "sparkd_parking.py",
#include "sparkd_parking.py.inc"
    },
    {
        "sparkd_process.py",
#include "sparkd_process.py.inc"
    },
    {
        "sparkd_settings.py",
#include "sparkd_settings.py.inc"
    },
    {
        "sparkd_version.py",
#include "sparkd_version.py.inc"
    },
}};

}  // namespace

Result<> write_fast_start_scripts(const Path& control_dir) {
  TRY(platform::make_folder(control_dir / kScriptsFolder, 0755));
  for (const auto& [name, text] : kFastStartScripts)
    TRY(platform::write_file(control_dir / kScriptsFolder / name, text, 0644));
  return {};
}

std::string script_for_version(const v1::RankSpec& spec) {
  std::string words = core::shell_quote(spec.engine_package());
  for (const std::string& flag : spec.question().optional_flags()) words += " " + core::shell_quote(flag);
  return fmt::format(R"(exec python3 "$SPARKD_DIR/{}/sparkd_version.py" {} >/dev/null 2>&1)", kScriptsFolder, words);
}

Result<> write_fast_start_settings(const Path& control_dir, const std::string& attempt, const v1::Preload& preload) {
  const Path file = control_dir / kScriptsFolder / "settings.json";
  if (platform::exists(file)) return {};
  const auto list = [](const auto& texts) { return core::Strings(texts.begin(), texts.end()); };
  const nlohmann::json settings{{"address", fmt::format("sparkd-{}-{}", attempt, core::fingerprint(file.native()))},
                                {"launchers", list(preload.launchers())},
                                {"modules", list(preload.modules())},
                                {"late_modules", list(preload.late_modules())},
                                {"plugin_groups", list(preload.plugin_groups())},
                                {"libraries", list(preload.libraries())},
                                {"children", preload.children()},
                                {"argument_readers", list(preload.argument_readers())}};
  return platform::write_file_durably(file, settings.dump(), 0644);
}

}  // namespace sparkd::agent
