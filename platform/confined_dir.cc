#include "platform/confined_dir.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "platform/crypto.h"
#include "platform/ownership.h"

namespace sparkd::platform {
namespace {

namespace fs = std::filesystem;

// Names the very file that was opened, whatever has become of its path.
Path name_of(const Fd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

Path real_path(const Fd& fd) {
  std::error_code ignored;
  return fs::read_symlink(name_of(fd), ignored);
}

Path scratch_beside(const Path& path) {
  return path.parent_path() / (".sparkd-" + random_hex(6));
}

}  // namespace

// O_PATH opens nothing, so not even a device outside is touched.
Fd ConfinedDir::find(const Path& path) const {
  const Fd root(::open(root_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!root) return {};
  const char* name = path.empty() ? "." : path.c_str();
  // The kernel's own check is far cheaper, but it also refuses a link that leaves and comes back, or is absolute.
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
  if (Fd inside(static_cast<int>(::syscall(SYS_openat2, root.get(), name, &how, sizeof how))); inside) return inside;
  Fd found(::openat(root.get(), name, O_PATH | O_CLOEXEC));
  if (!found) return {};
  const auto lies_in = [&](const Fd& folder) {
    return folder && (real_path(found) / "").native().starts_with((real_path(folder) / "").native());
  };
  struct stat info{};
  if (lies_in(root) || (::fstat(found.get(), &info) == 0 && S_ISREG(info.st_mode) &&
                        lies_in(Fd(::open(extra_root_.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)))))
    return found;
  errno = EXDEV;
  return {};
}

std::optional<struct stat> ConfinedDir::status(const Path& path) const {
  struct stat info{};
  return ::fstat(find(path).get(), &info) == 0 ? std::optional(info) : std::nullopt;
}

bool ConfinedDir::escapes_root(const Path& path) const {
  return !find(path) && errno == EXDEV;
}

Fd ConfinedDir::open(const Path& path) const {
  const Fd found = find(path);
  struct stat info{};
  if (::fstat(found.get(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  return Fd(::open(name_of(found).c_str(), O_RDONLY | O_CLOEXEC));
}

std::string ConfinedDir::read(const Path& path, size_t limit) const {
  const Fd file = open(path);
  return file ? read_file(name_of(file), limit).value_or("") : "";
}

Path ConfinedDir::link_target(const Path& path) const {
  std::error_code ignored;
  return fs::read_symlink(name_of(find(path.parent_path())) / path.filename(), ignored);
}

std::vector<std::string> ConfinedDir::files(const Path& folder, size_t limit) const {
  const Fd found = find(folder);
  const Path top = name_of(found);
  std::vector<std::string> names;
  std::error_code code;
  for (fs::recursive_directory_iterator it(top, fs::directory_options::skip_permission_denied, code), end;
       !code && it != end && names.size() <= limit; it.increment(code)) {
    std::error_code ignored;
    if (it->is_symlink(ignored) || !it->is_directory(ignored)) names.push_back(it->path().lexically_relative(top));
  }
  std::ranges::sort(names);
  return names;
}

void ConfinedDir::chown_to_owner(const Fd& folder, const Path& name) const {
  const std::optional<struct stat> owner = ::geteuid() == 0 ? status("") : std::nullopt;
  // A file system that refuses this, as NFS may, has owners of its own.
  [[maybe_unused]] const bool given = owner && ::fchownat(folder.get(), name.c_str(), owner->st_uid, owner->st_gid,
                                                          AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

Result<Fd> ConfinedDir::make_folder(const Path& path) const {
  if (Fd found = find(path)) return found;
  if (errno == EXDEV)
    return fail("this is a link that leads out of " + root_.native(), "put a folder in its place", root_ / path);
  if (path.empty()) {
    TRY(make_owned_folder(root_));
  } else if (const Fd parent = TRY(make_folder(path.parent_path()));
             ::mkdirat(parent.get(), path.filename().c_str(), 0700) == 0) {
    const Fd made(::openat(parent.get(), path.filename().c_str(), O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    ::fchmod(made.get(), 0755);
    chown_to_owner(made, "");
  } else if (errno != EEXIST) {
    return system_failure("make the folder", (root_ / path).native());
  }
  if (Fd found = find(path)) return found;
  return system_failure("open the folder", (root_ / path).native());
}

Result<Fd> ConfinedDir::open_to_write(const Path& path) const {
  const Fd folder = TRY(make_folder(path.parent_path()));
  constexpr int kFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  Fd file(::openat(folder.get(), path.filename().c_str(), kFlags | O_CREAT | O_EXCL, 0600));
  if (file) {
    ::fchmod(file.get(), 0644);
    chown_to_owner(file, "");
  } else if (errno == EEXIST) {
    file = Fd(::openat(folder.get(), path.filename().c_str(), kFlags));
  }
  struct stat info{};
  if (!file || ::fstat(file.get(), &info) != 0) return system_failure("write the file", (root_ / path).native());
  if (!S_ISREG(info.st_mode) || info.st_nlink > 1)
    return fail("this is not a file of its own", "delete it", root_ / path);
  return file;
}

Result<> ConfinedDir::write(const Path& path, std::string_view content) const {
  const Path scratch = scratch_beside(path);
  const Fd file = TRY(open_to_write(scratch));
  Result<> done = at(root_ / path, write_all(file.get(), content)).and_then([&] {
    ::fdatasync(file.get());
    return rename(scratch, path);
  });
  if (!done) (void)remove(scratch);
  return done;
}

Result<> ConfinedDir::link(const Path& target, const Path& path) const {
  const Fd folder = TRY(make_folder(path.parent_path()));
  ::unlinkat(folder.get(), path.filename().c_str(), 0);
  if (::symlinkat(target.c_str(), folder.get(), path.filename().c_str()) != 0 && errno != EEXIST)
    return system_failure("make the link", (root_ / path).native());
  chown_to_owner(folder, path.filename());
  return {};
}

Result<> ConfinedDir::hard_link(const Fd& file, const Path& path) const {
  const Fd folder = TRY(make_folder(path.parent_path()));
  if (::linkat(AT_FDCWD, name_of(file).c_str(), folder.get(), path.filename().c_str(), AT_SYMLINK_FOLLOW) == 0)
    return {};
  return system_failure("make the link", (root_ / path).native());
}

Result<> ConfinedDir::rename_to_new(const Path& from, const Path& to) const {
  return rename(from, to, RENAME_NOREPLACE);
}

Result<> ConfinedDir::rename(const Path& from, const Path& to, unsigned flags) const {
  const Fd folder = TRY(make_folder(to.parent_path()));
  if (::renameat2(find(from.parent_path()).get(), from.filename().c_str(), folder.get(), to.filename().c_str(),
                  flags) != 0)
    return system_failure("give the file its name", (root_ / to).native());
  return {};
}

Result<> ConfinedDir::remove(const Path& path) const {
  const Fd folder = find(path.parent_path());
  if (!folder || path.filename().empty()) return {};
  Result<> removed = remove_tree(name_of(folder) / path.filename());
  if (!removed) removed.error().place = root_ / path;
  return removed;
}

}  // namespace sparkd::platform
