// `backup` and `restore`.
#include <fcntl.h>
#include <unistd.h>

#include "cli/connection/find.h"
#include "cli/connection/local_cluster.h"
#include "cli/install/services.h"
#include "cli/interaction.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "platform/clock.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

void show(const v1::BackupListing& listing, const Path& file, bool json) {
  if (json) {
    print_json(listing, file);
    return;
  }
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
  TRY(client.backup([&](const v1::Chunk& chunk) {
    return (written = at(partial, platform::write_all(fd.get(), chunk.data()))).has_value();
  }));
  TRY(written);
  if (::fsync(fd.get()) != 0) return platform::system_failure("write the file", partial.native());
  return roles.list_backup(partial);
}

Result<> backup(const Roles& roles, const Arguments& arguments) {
  const std::string now = core::replace_all(core::replace_all(local_time(platform::unix_ms()), " ", "-"), ":", "");
  const Path file = arguments.text("FILE", fmt::format("sparkd-{}.backup", now));
  if (platform::exists(file) && !roles.list_backup(file))
    return bad_input("this exists, and is no backup", "name another file", file);
  const Path partial = fmt::format("{}.partial-{}", file.native(), ::getpid());
  Result<v1::BackupListing> listing = download(TRY(find_controller()), roles, partial);
  if (listing && ::rename(partial.c_str(), file.c_str()) != 0)
    listing = platform::system_failure("write the file", file.native());
  ::unlink(partial.c_str());
  show(TRY(listing), file, arguments.json());
  note("It holds the cluster's CA key and secrets, unencrypted. Keep it private.");
  return {};
}

Result<> confirm_differences(const Client& client, const Arguments& arguments) {
  v1::Differences differences = TRY(client.differences());
  if (!arguments.json()) {
    print(!differences.held()           ? "No restore is waiting to be confirmed."
          : differences.lines().empty() ? "The nodes run just what the backup has."
                                        : "These differ from the backup:");
    for (const std::string& line : differences.lines()) print("  " + line);
  }
  if (differences.held() &&
      (arguments.has("--yes") || (!arguments.json() && has_terminal() && confirm("Go on from here?")))) {
    TRY(client.confirm_restore(differences));
    differences.set_held(false);
    note("The restore is confirmed.");
  }
  if (arguments.json()) print_json(differences);
  if (differences.held()) note("Nothing starts or stops until you confirm, with `sparkd restore --yes`.");
  return {};
}

Result<Path> state_folder_to_restore(const Arguments& arguments) {
  if (arguments.has("--state-dir")) return std::filesystem::absolute(arguments.text("--state-dir"));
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

Result<> restore(const Roles& roles, const Arguments& arguments) {
  const Path file = arguments.text("FILE");
  if (file.empty()) {
    if (arguments.has("--list")) return bad_input("no backup is named", "write `sparkd restore --list FILE`");
    return confirm_differences(TRY(find_controller()), arguments);
  }
  const v1::BackupListing listing = TRY(roles.list_backup(file));
  if (arguments.has("--list") || !arguments.json()) show(listing, file, arguments.json());
  if (arguments.has("--list")) return {};
  const Path folder = TRY(state_folder_to_restore(arguments));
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
  if (managed) return confirm_differences(TRY(Client::connect(folder / platform::kSocketFile)), arguments);
  v1::Differences unseen;
  unseen.set_held(true);
  if (arguments.json()) print_json(unseen);
  note(
      "Start the controller, or on a new head run `sudo sparkd init`. Then `sparkd restore` shows what differs, and "
      "asks.");
  return {};
}

}  // namespace

Verb backup_verb(const Roles& roles) {
  return {"backup",
          "Save the controller's state to one file, while it runs",
          {{"FILE", "", "Where to (default: sparkd-DATE-TIME.backup)"}, json_flag()},
          [roles](const Arguments& it) { return backup(roles, it); },
          "It holds nodes, deployments, history, mods, secrets and the CA; no models or images."};
}

Verb restore_verb(const Roles& roles) {
  return {"restore",
          "Put a backup in place, or confirm how it differs from what runs",
          {{"FILE", "", "The backup. Without it, show the differences and ask"},
           {"--list", "", "Only check the backup, and show what it holds"},
           {"--yes,-y", "", "Confirm the differences without asking"},
           {"--state-dir", "DIR", "The controller's state folder, if it is not the usual one"},
           json_flag()},
          [roles](const Arguments& it) { return restore(roles, it); },
          "Engines go on serving. Nothing starts or stops until the differences are confirmed."};
}

}  // namespace sparkd::cli
