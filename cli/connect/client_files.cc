#include "cli/connect/client_files.h"

#include <re2/re2.h>

#include "cli/input/user_files.h"
#include "cli/output/terminal.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {

Path path_of(const core::ClientFile& file) {
  const std::string usual =
      file.folder.starts_with('~') ? platform::own_account().home.native() + file.folder.substr(1) : "";
  const Path folder = platform::environment_variable(file.folder_variable.c_str()).value_or(usual);
  return folder /
         (!file.other_name.empty() && platform::exists(folder / file.other_name) ? file.other_name : file.name);
}

void warn_of_overrides(const core::ClientFile& file) {
  const Path path = path_of(file);
  if (std::string setting;
      !file.overrides.empty() && RE2::PartialMatch(read_input(path).value_or(""), RE2(file.overrides), &setting))
    warn(fmt::format("{} sets {}, which may beat sparkd's settings; take it out if it is meant for another model",
                     path.native(), setting));
}

Result<MergedFile> merge_into(const Path& path, const core::ClientFile& file) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) ? (status.permissions() & fs::perms::owner_write) == fs::perms::none
                         : fs::is_symlink(path, ignored))
    return bad_input("the file is read-only, or a link to nothing",
                     "mend that, or leave out --write and copy the settings by hand", path);
  MergedFile merged{path};
  if (platform::exists(path)) merged.before = TRY(read_input(path, platform::kMiB));
  merged.after = TRY(core::merge_settings(merged.before.value_or(""), file.format, file.settings, path));
  return merged;
}

// The file may hold a key from now on, so only its owner can read it. A link to it, as from dotfiles, stays a link.
Result<Path> save(const MergedFile& file) {
  if (file.before == file.after) return Path();
  std::error_code ignored;
  const Path path = std::filesystem::weakly_canonical(std::filesystem::absolute(file.path, ignored), ignored);
  TRY(platform::make_folder(path.parent_path()));
  Path copy;
  if (file.before) {
    copy = file.path.native() + ".bak";
    for (int number = 2; platform::exists(copy); ++number) copy = fmt::format("{}.bak{}", file.path.native(), number);
    TRY(platform::write_file_durably(std::filesystem::absolute(copy, ignored), *file.before));
  }
  TRY(platform::write_file_durably(path, file.after));
  return copy;
}

Result<> check_installed(const core::ClientSetup& setup) {
  const std::string& program = setup.command.front();
  if (TRY(platform::run_captured({"sh", "-c", R"(command -v "$0")", program})).status == 0) return {};
  return fail(fmt::format("there is no program `{}` on the PATH", program), "install it, or leave out `--`");
}

Result<> start_client(const core::ClientSetup& setup, const core::Strings& given) {
  core::Strings command = setup.command;
  if (const auto word = std::ranges::find(command, core::ClientSetup::kFile); word != command.end()) {
    const std::string text = core::dump(setup.files.back().settings, 2);
    // Clients that run side by side with other settings each have a file.
    const Path file =
        platform::user_state_root() / "connect" / fmt::format("{}-{}.json", command.front(), core::fingerprint(text));
    TRY(platform::make_folder(file.parent_path()));
    TRY(platform::write_file_durably(file, text));
    *word = file;
  }
  const core::Strings& arguments = given.empty() ? setup.usual_arguments : given;
  command.insert(command.end(), arguments.begin(), arguments.end());
  return platform::become(command, setup.variables);
}

}  // namespace sparkd::cli
