#include <algorithm>

#include "cli/input/user_files.h"
#include "cli/verbs/verbs.h"
#include "core/model/tuned.h"

namespace sparkd::cli {
namespace {

using Contents = std::map<std::string, std::string>;  // By file name.

struct AddTunedOptions : JsonOptions {
  List paths = positionals("PATH", "A file, or a folder of them");
};

struct ExportTunedOptions : JsonOptions {
  Text folder = required("DIR", "The folder");
  OptionalText layout = option("--layout", "vllm|sglang", "Only this engine's, in DIR itself");
  OptionalText triton =
      option("--triton", "VERSION", "The version of Triton in SGLang's image (default: the one that a file names)");
  Flag force = flag("--force", "Replace files that differ");
};

struct RemoveTunedOptions : JsonOptions {
  List names = positionals("NAME", "A file's name");
  Flag all = flag("--all", "Every file");
};

Result<> read_tuned(const Path& file, Contents& contents) {
  const std::string content = TRY(read_input(file, core::kMaxTunedFileBytes));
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

// Also descends into the folders that `tuned export` and SGLang use.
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

void report(const v1::TunedFiles& files, const char* done, bool json) {
  if (json) return print_json(files);
  for (const v1::Blob& file : files.files()) print(fmt::format("{} {}", done, file.name()));
  note("A deployment takes this up when its recipe is next given to `sparkd run`.");
}

Result<> add_tuned(const AddTunedOptions& options) {
  const Contents contents = TRY(read_all(options.paths));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  v1::TunedFiles files;
  for (const auto& [name, content] : contents) {
    v1::Blob& file = *files.add_files();
    file.set_name(name);
    file.set_digest(TRY(client.put_blob(content)));
  }
  TRY(client.call(&Api::AddTuned, files));
  report(files, "Added", options.json);
  return {};
}

Result<> list_tuned(const JsonOptions& options) {
  const v1::TunedFiles files = TRY(TRY(find_controller()).call(&Api::ListTuned));
  std::vector<core::Strings> rows{{"SHA-256", "NAME"}};
  for (const v1::Blob& file : files.files()) rows.push_back({fmt::format("{:.12}", file.digest()), file.name()});
  return print_result(files, options.json,
                      rows.size() > 1 ? table(rows) : "No tuned files. Add some with `sparkd tuned add PATH`.");
}

Result<> remove_tuned(const RemoveTunedOptions& options) {
  TRY(check_names_or_all(options.names, options.all, "tuned list"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  v1::TunedFiles files = options.all ? TRY(client.call(&Api::ListTuned)) : v1::TunedFiles();
  for (const std::string& name : options.names) files.add_files()->set_name(core::tuned_name_of(name));
  TRY(client.call(&Api::RemoveTuned, files));
  report(files, "Removed", options.json);
  return {};
}

// Returns the files by their paths in the export. A file tuned for SGLang beats one that is converted for it.
Result<Contents> export_layout(const Contents& stored, const ExportTunedOptions& options) {
  const std::string layout = options.layout.value_or("");
  if (options.layout && layout != "vllm" && layout != "sglang")
    return bad_input(fmt::format("there is no layout `{}`", layout), "give vllm or sglang", "--layout");
  Contents laid;
  const auto place = [&](const std::string& engine, const std::string& name) {
    return layout.empty() ? engine + "/" + name : name;
  };
  for (const auto& [name, content] : stored) {
    const bool sglang = core::is_for_sglang(name);
    if (layout != (sglang ? "vllm" : "sglang")) laid[place(sglang ? "sglang" : "vllm", name)] = content;
    if (sglang || layout == "vllm") continue;
    const Result<core::TunedFile> made = core::for_sglang({name, content}, options.triton.value_or(""));
    if (!made && (!layout.empty() || options.triton)) return Failure(made.error());
    if (made) laid.emplace(place("sglang", made->name), made->content);
    if (!made) warn(fmt::format("{}; {}", one_line(made.error()), made.error().remedy));
  }
  return laid;
}

Result<> export_files(const ExportTunedOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const Path folder = options.folder;
  const v1::TunedFiles files = TRY(client.call(&Api::ListTuned));
  Contents stored;
  for (const v1::Blob& file : files.files()) stored[file.name()] = TRY(client.get_blob(file.digest()));
  const Contents laid = TRY(export_layout(stored, options));
  if (laid.empty()) return fail("there is no tuned file to export", "make one with `sparkd tune RECIPE`");
  core::Strings paths;
  for (const auto& [name, content] : laid) {
    const Path path = paths.emplace_back(folder / name);
    if (platform::exists(path) && platform::read_file(path).value_or("") != content && !options.force)
      return bad_input("another file of this name is there, so nothing was written",
                       "name another folder, or pass --force", path);
  }
  for (const auto& [name, content] : laid) {
    TRY(platform::make_folder((folder / name).parent_path(), 0755));
    TRY(platform::write_file_durably(folder / name, content, 0644));
  }
  if (options.json) print_json_list("written", paths, {});
  for (const std::string& path : options.json ? core::Strings() : paths) print("Wrote " + path);
  return {};
}

}  // namespace

Verb tuned_verb() {
  return verb_group(
      "tuned", "Manage the tuned MoE configurations that every vLLM or SGLang rank gets",
      {{"add", "Check files and add them, replacing any of the same name", add_tuned},
       {"list", "List the files", list_tuned},
       {"export", "Write the files into DIR/vllm and DIR/sglang, each as its engine wants them", export_files},
       {"rm", "Remove files", remove_tuned}});
}

}  // namespace sparkd::cli
