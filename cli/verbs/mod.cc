#include "cli/sources/mods.h"
#include "cli/sources/registry_store.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

// The first sentence of the comment with which the script begins.
std::string describe_mod(const Path& script) {
  core::Strings words;
  for (const std::string& line : core::split(platform::read_file(script, platform::kMiB).value_or(""), '\n')) {
    const core::Strings own = core::words_of(line.substr(std::min(line.find_first_not_of("#=- "), line.size())));
    if (line.starts_with("#!") || line.starts_with("set -") || (own.empty() && words.empty())) continue;
    if (!line.starts_with('#') || own.empty()) break;
    words.insert(words.end(), own.begin(), own.end());
  }
  const std::string text = core::join(words, " ");
  return text.substr(0, (text + " ").find(". "));
}

// A registry's links lead nowhere outside it.
void add_mods_in(const Path& folder, const std::string& prefix, const Path& root, std::vector<ModRow>& rows) {
  for (const std::string& name : platform::list_folder(folder)) {
    const Path script = folder / name / "run.sh";
    const bool is_zip = mod_name(name) != name;
    const Path& file = is_zip ? folder / name : script;
    if (!platform::exists(file) || (!root.empty() && !is_inside(file, root))) continue;
    rows.push_back({prefix + name, lasting_path(folder / name), is_zip ? "" : describe_mod(script)});
  }
}

Result<> list_mods(const JsonOptions& options) {
  constexpr size_t kMaxDescriptionLength = 90;
  std::vector<ModRow> rows;
  bool here_is_listed = false;
  for (const Registry& registry : TRY(load_registries())) {
    if (!registry.url.empty()) TRY(open_registry(registry.name));
    const Path folder = registry.root / registry.mods;
    here_is_listed = here_is_listed || is_inside("mods", folder);
    add_mods_in(folder, "@" + registry.name + "/", registry.root, rows);
  }
  if (!here_is_listed) add_mods_in("mods", "mods/", "", rows);
  std::vector<core::Strings> lines{{"MOD", "DESCRIPTION"}};
  for (const ModRow& row : rows) {
    const bool is_long = row.description.size() > kMaxDescriptionLength;
    lines.push_back({row.name, is_long
                                   ? row.description.substr(0, row.description.rfind(' ', kMaxDescriptionLength)) + " …"
                                   : row.description});
  }
  return print_result(
      rows, options.json,
      rows.empty() ? "No mod was found. `sparkd registry add eugr` adds spark-vllm-docker's." : table(lines));
}

}  // namespace

Verb mod_verb() {
  return verb_group("mod", "Find mods",
                    {{"list", "List the mods of sparkd, of the registries and of ./mods", list_mods,
                      "--apply-mod takes each name as it is shown."}});
}

}  // namespace sparkd::cli
