#include <algorithm>

#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/user_files.h"
#include "cli/verbs/verbs.h"
#include "core/model/tuned.h"

namespace sparkd::cli {
namespace {

using Contents = std::map<std::string, std::string>;  // By file name.

Result<> read_tuned(const Path& file, Contents& contents) {
  const std::string content = TRY(read_input(file, core::kLargestTunedFile));
  std::error_code ignored;
  const std::string name = core::tuned_name_of(std::filesystem::absolute(file, ignored).lexically_normal());
  if (const Result<> checked = core::check_tuned_file(name, content); !checked)
    return bad_input(checked.error().cause, checked.error().remedy, file);
  if (contents.emplace(name, content).first->second != content) {
    return bad_input("two different files have this name, and an engine can use only one",
                     "add the one that was tuned for your model", file);
  }
  return {};
}

// With the folders of an export, and of SGLang.
Result<> read_folder(const Path& folder, Contents& contents, int depth) {
  for (const std::string& name : platform::list_folder(folder)) {
    if (name.starts_with("E=") && name.ends_with(".json")) TRY(read_tuned(folder / name, contents));
    if (depth > 0 && (core::has(core::words_of("vllm sglang configs"), name) || name.starts_with("triton_")))
      TRY(read_folder(folder / name, contents, depth - 1));
  }
  return {};
}

Result<Contents> read_all(const core::Strings& paths) {
  Contents contents;
  for (const Path path : paths) {
    TRY(platform::is_folder(path) ? read_folder(path, contents, 3) : read_tuned(path, contents));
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

Result<> add_tuned(const Arguments& arguments) {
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

Result<> list_tuned(const Arguments& arguments) {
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

Result<> remove_tuned(const Arguments& arguments) {
  TRY(arguments.check_names_or_all("tuned list"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  v1::TunedFiles files = arguments.has("--all") ? TRY(client.list_tuned()) : v1::TunedFiles();
  for (const std::string& name : arguments.all("NAME")) files.add_files()->set_name(core::tuned_name_of(name));
  TRY(client.remove_tuned(files));
  report(files, "Removed", arguments);
  return {};
}

// By their paths in the export. SGLang's own files come before those that are made for it.
Result<Contents> lay_out(const Contents& stored, const Arguments& arguments) {
  const std::string layout = arguments.text("--layout");
  if (arguments.has("--layout") && layout != "vllm" && layout != "sglang")
    return bad_input(fmt::format("there is no layout `{}`", layout), "give vllm or sglang", "--layout");
  Contents laid;
  const auto place = [&](const std::string& engine, const std::string& name) {
    return layout.empty() ? engine + "/" + name : name;
  };
  for (const auto& [name, content] : stored) {
    const bool sglang = core::is_for_sglang(name);
    if (layout != (sglang ? "vllm" : "sglang")) laid[place(sglang ? "sglang" : "vllm", name)] = content;
    if (sglang || layout == "vllm") continue;
    const Result<core::TunedFile> made = core::for_sglang({name, content}, arguments.text("--triton"));
    if (!made && (!layout.empty() || arguments.has("--triton"))) return Failure(made.error());
    if (made) laid.emplace(place("sglang", made->name), made->content);
    if (!made) warn(fmt::format("{}; {}", one_line(made.error()), made.error().remedy));
  }
  return laid;
}

Result<> export_files(const Arguments& arguments) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const Path folder = arguments.text("DIR");
  const v1::TunedFiles files = TRY(client.list_tuned());
  Contents stored;
  for (const v1::Blob& file : files.files()) stored[file.name()] = TRY(client.get_blob(file.digest()));
  const Contents laid = TRY(lay_out(stored, arguments));
  if (laid.empty()) return fail("there is no tuned file to export", "make one with `sparkd tune RECIPE`");
  core::Strings paths;
  for (const auto& [name, content] : laid) {
    const Path path = paths.emplace_back(folder / name);
    if (platform::exists(path) && platform::read_file(path).value_or("") != content && !arguments.has("--force"))
      return bad_input("another file of this name is there, so nothing was written",
                       "name another folder, or pass --force", path);
  }
  for (const auto& [name, content] : laid) {
    TRY(platform::make_folder((folder / name).parent_path(), 0755));
    TRY(platform::write_file_durably(folder / name, content, 0644));
  }
  if (arguments.json()) print_json_list("written", paths, {});
  for (const std::string& path : arguments.json() ? core::Strings() : paths) print("Wrote " + path);
  return {};
}

}  // namespace

Verb tuned_verb() {
  Verb verb{"tuned", "Manage the tuned MoE configurations that every vLLM or SGLang rank gets"};
  verb.verbs = {
      {"add",
       "Check files and add them, replacing any of the same name",
       {{"PATH", "", "A file, or a folder of them", Parameter::Count::kMany}, json_flag()},
       add_tuned},
      {"list", "List the files", {json_flag()}, list_tuned},
      {"export",
       "Write the files into DIR/vllm and DIR/sglang, each as its engine wants them",
       {{"DIR", "", "The folder", Parameter::Count::kRequired},
        {"--layout", "vllm|sglang", "Only this engine's, in DIR itself"},
        {"--triton", "VERSION", "The version of Triton in SGLang's image (default: the one that a file names)"},
        {"--force", "", "Replace files that differ"},
        json_flag()},
       export_files},
      {"rm",
       "Remove files",
       {{"NAME", "", "A file's name", Parameter::Count::kMany}, {"--all", "", "Every file"}, json_flag()},
       remove_tuned}};
  return verb;
}

}  // namespace sparkd::cli
