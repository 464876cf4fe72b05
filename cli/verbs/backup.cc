// `backup` and `restore`.
#include <fcntl.h>
#include <unistd.h>

#include "cli/input/prompt.h"
#include "cli/install/services.h"
#include "cli/verbs/verbs.h"
#include "platform/clock.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

struct BackupOptions : JsonOptions {
  OptionalText file = positional("FILE", "Where to (default: sparkd-DATE-TIME.backup)");
};

struct RestoreOptions : JsonOptions {
  Text file = text("FILE", "", "The backup. Without it, show the differences and ask");
  Flag list = flag("--list", "Only check the backup, and show what it holds");
  Flag yes = flag("--yes,-y", "Confirm the differences without asking");
  OptionalText state_dir = option("--state-dir", "DIR", "The controller's state folder, if it is not the usual one");
};

void show(const v1::BackupListing& listing, const Path& file, bool json) {
  if (json) return print_json(listing, file);
  const auto row = [](const char* what, const auto& names) {
    return core::Strings{fmt::format("  {}:", what),
                         names.empty() ? "none" : core::join({names.begin(), names.end()}, " ")};
  };
  print(fmt::format("{}: made by sparkd {} on {}", file.native(), listing.version(), local_time(listing.unix_ms())));
  print(table({row("nodes", listing.nodes()), row("deployments", listing.deployments()),
               row("secrets", listing.secrets()), row("tuned files", listing.tuned())}));
}

Result<v1::BackupListing> download(const Client& client, const Roles& roles, const Path& partial) {
  const platform::Fd fd(::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd) return platform::system_failure("write the file", partial.native());
  Result<> written;
  TRY(client.stream(&Api::Backup, {}, [&](const v1::Chunk& chunk) {
    return (written = at(partial, platform::write_all(fd.get(), chunk.data()))).has_value();
  }));
  TRY(written);
  if (::fsync(fd.get()) != 0) return platform::system_failure("write the file", partial.native());
  return roles.list_backup(partial);
}

Result<> backup(const Roles& roles, const BackupOptions& options) {
  const std::string now = core::replace_all(core::replace_all(local_time(platform::unix_ms()), " ", "-"), ":", "");
  const Path file = options.file.value_or(fmt::format("sparkd-{}.backup", now));
  if (platform::exists(file) && !roles.list_backup(file))
    return bad_input("this exists, and is no backup", "name another file", file);
  const Path partial = fmt::format("{}.partial-{}", file.native(), ::getpid());
  Result<v1::BackupListing> listing = download(TRY(find_controller()), roles, partial);
  if (listing && ::rename(partial.c_str(), file.c_str()) != 0)
    listing = platform::system_failure("write the file", file.native());
  ::unlink(partial.c_str());
  show(TRY(listing), file, options.json);
  note("It holds the cluster's CA key and secrets, unencrypted. Keep it private.");
  return {};
}

Result<> confirm_differences(const Client& client, const RestoreOptions& options) {
  v1::Differences differences = TRY(client.call(&Api::GetDifferences));
  if (!options.json) {
    print(!differences.held()           ? "No restore is waiting to be confirmed."
          : differences.lines().empty() ? "The nodes run just what the backup has."
                                        : "These differ from the backup:");
    for (const std::string& line : differences.lines()) print("  " + line);
  }
  if (differences.held() && (options.yes || (!options.json && has_terminal() && confirm("Go on from here?")))) {
    TRY(client.call(&Api::ConfirmRestore, differences));
    differences.set_held(false);
    note("The restore is confirmed.");
  }
  if (options.json) print_json(differences);
  if (differences.held()) note("Nothing starts or stops until you confirm, with `sparkd restore --yes`.");
  return {};
}

Result<Path> state_folder_to_restore(const RestoreOptions& options) {
  if (options.state_dir) return std::filesystem::absolute(*options.state_dir);
  if (platform::environment_variable("SPARKD_HOST"))
    return bad_input("a backup can only be restored on the head itself", "copy it there", "SPARKD_HOST");
  if (const auto socket = platform::environment_variable("SPARKD_SOCKET"))
    return std::filesystem::absolute(*socket).parent_path();
  if (::geteuid() != 0 && platform::is_folder(service_folder("controller")))
    return bad_input("only root can restore this machine's controller", "use sudo");
  for (const Path& folder : platform::known_state_folders("controller")) {
    if (platform::is_folder(folder)) return folder;
  }
  const Path local = local_cluster_socket().parent_path();
  return platform::is_folder(local) ? local : platform::default_state_folder("controller");
}

Result<> restore(const Roles& roles, const RestoreOptions& options) {
  const Path file = options.file;
  if (file.empty()) {
    if (options.list) return bad_input("no backup is named", "write `sparkd restore --list FILE`");
    return confirm_differences(TRY(find_controller()), options);
  }
  const v1::BackupListing listing = TRY(roles.list_backup(file));
  if (options.list || !options.json) show(listing, file, options.json);
  if (options.list) return {};
  const Path folder = TRY(state_folder_to_restore(options));
  const bool managed = folder == service_folder("controller") && is_configured("controller");
  if (managed) TRY(stop_service("controller"));
  if (const auto holder = platform::lock_holder(folder))
    return fail(fmt::format("the controller runs, as process {}", *holder),
                "end it, which leaves engines serving, and try again", folder);
  const Result<Path> earlier = roles.restore(file, folder);
  if (earlier)
    note(fmt::format("Restored into {}{}.", folder.native(),
                     earlier->empty() ? "" : "; what was there is in " + earlier->filename().native()));
  if (managed) TRY(start_service("controller"));
  TRY(earlier);
  if (managed) return confirm_differences(TRY(Client::connect(folder / platform::kSocketFile)), options);
  v1::Differences unseen;
  unseen.set_held(true);
  if (options.json) print_json(unseen);
  note(
      "Start the controller, or on a new head run `sudo sparkd init`. Then `sparkd restore` shows what differs, and "
      "asks.");
  return {};
}

}  // namespace

Verb backup_verb(const Roles& roles) {
  return {"backup",
          "Save the controller's state to one file, while it runs",
          {backup, roles},
          "It holds nodes, deployments, history, usage, mods, keys, secrets and the CA; no models or images."};
}

Verb restore_verb(const Roles& roles) {
  return {"restore",
          "Put a backup in place, or confirm how it differs from what runs",
          {restore, roles},
          "Engines go on serving. Nothing starts or stops until the differences are confirmed."};
}

}  // namespace sparkd::cli
