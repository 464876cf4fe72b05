#include <algorithm>

#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "core/tuned.h"

namespace sparkd::cli {
namespace {

using Contents = std::map<std::string, std::string>;  // By file name.

Result<> read_tuned(const Path& file, Contents& contents) {
  const Result<std::string> content = platform::read_file(file, core::kLargestTunedFile);
  if (!content) return bad_input(content.error().cause, content.error().remedy, file);
  if (const Result<> checked = core::check_tuned_file(file.filename(), *content); !checked)
    return bad_input(checked.error().cause, checked.error().remedy, file);
  if (contents.emplace(file.filename(), *content).first->second != *content) {
    return bad_input("two different files have this name, and vLLM can use only one",
                     "add the one that was tuned for your model", file);
  }
  return {};
}

Result<Contents> read_all(const core::Strings& paths) {
  Contents contents;
  for (const Path path : paths) {
    if (!platform::is_folder(path)) TRY(read_tuned(path, contents));
    for (const std::string& name : platform::list_folder(path)) {
      if (name.starts_with("E=") && name.ends_with(".json")) TRY(read_tuned(path / name, contents));
    }
  }
  if (contents.empty())
    return bad_input("no tuned file was given",
                     "name files such as E=256,N=512,device_name=NVIDIA_GB10.json, or a folder that holds some");
  return contents;
}

void report(const v1::TunedFiles& files, const char* done, const Arguments& arguments) {
  if (arguments.json()) {
    print_json(files);
    return;
  }
  for (const v1::Blob& file : files.files()) print(fmt::format("{} {}", done, file.name()));
  note("A deployment takes this up when its recipe is next given to `sparkd run`.");
}

Result<> add(const Arguments& arguments) {
  const Contents contents = TRY(read_all(arguments.all("PATH")));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  v1::TunedFiles files;
  for (const auto& [name, content] : contents) {
    v1::Blob& file = *files.add_files();
    file.set_name(name);
    file.set_digest(TRY(client.put_blob(content)));
  }
  TRY(client.add_tuned(files));
  report(files, "Added", arguments);
  return {};
}

Result<> list(const Arguments& arguments) {
  const v1::TunedFiles files = TRY(TRY(find_controller()).list_tuned());
  if (arguments.json()) {
    print_json(files);
    return {};
  }
  std::vector<core::Strings> rows{{"SHA-256", "NAME"}};
  for (const v1::Blob& file : files.files()) rows.push_back({fmt::format("{:.12}", file.digest()), file.name()});
  print(rows.size() > 1 ? table(rows) : "No tuned files. Add some with `sparkd tuned add PATH`.");
  return {};
}

Result<> remove(const Arguments& arguments) {
  if (arguments.has("NAME") == arguments.has("--all"))
    return bad_input("give either names or --all", "`sparkd tuned list` shows the names");
  const Client client = TRY(find_controller(LocalCluster::kResume));
  v1::TunedFiles files = arguments.has("--all") ? TRY(client.list_tuned()) : v1::TunedFiles();
  for (const std::string& name : arguments.all("NAME")) files.add_files()->set_name(Path(name).filename());
  TRY(client.remove_tuned(files));
  report(files, "Removed", arguments);
  return {};
}

}  // namespace

Verb tuned_verb() {
  Verb verb{"tuned", "Manage the tuned MoE configurations that every vLLM rank gets"};
  verb.verbs = {{"add",
                 "Check files and add them, replacing any of the same name",
                 {{"PATH", "", "A file, or a folder of them", Parameter::Count::kMany}, json_flag()},
                 add},
                {"list", "List the files", {json_flag()}, list},
                {"rm",
                 "Remove files",
                 {{"NAME", "", "A file's name", Parameter::Count::kMany}, {"--all", "", "Every file"}, json_flag()},
                 remove}};
  return verb;
}

}  // namespace sparkd::cli
