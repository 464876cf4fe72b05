#include "platform/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace sparkd::platform {
namespace {

constexpr const char* kLockFile = "lock";

Result<> sync_folder(const Path& folder) {
  const Fd fd(::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd || ::fsync(fd.get()) != 0) return system_failure("sync the folder", folder.native());
  return {};
}

// A read-only folder keeps even its owner from emptying it.
void open_up(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(std::filesystem::symlink_status(path, ignored))) return;
  std::filesystem::permissions(path, std::filesystem::perms::owner_all, std::filesystem::perm_options::add, ignored);
  for (const std::string& name : list_folder(path)) open_up(path / name);
}

Failure failure_of(const std::error_code& code, std::string_view action, const Path& path) {
  errno = code.value();
  return system_failure(action, path.native());
}

}  // namespace

Result<std::string> read_file(const Path& path, size_t limit) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) return system_failure("read the file", path.native());
  std::string content;
  std::array<char, 16384> buffer{};
  while (true) {
    const ssize_t count = ::read(fd.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return system_failure("read the file", path.native());
    if (count == 0) return content;
    content.append(buffer.data(), static_cast<size_t>(count));
    if (content.size() > limit) {
      return bad_input(fmt::format("the file is larger than the limit of {} KiB", limit / 1024),
                       "check that it is the file you meant", path);
    }
  }
}

std::string read_attribute(const Path& path) {
  std::string text = read_file(path, kMiB).value_or("");
  text.resize(std::min(text.size(), text.find('\n')));
  text.erase(text.find_last_not_of(" \t\r") + 1);
  text.erase(0, text.find_first_not_of(" \t"));
  return text;
}

std::string read_from_start(const Fd& file) {
  return read_file(fmt::format("/proc/self/fd/{}", file.get())).value_or("");
}

Result<> check_format(int64_t found, int64_t known, const Path& file) {
  if (found <= known) return {};
  return fail(fmt::format("it has format {}, and this sparkd reads up to {}", found, known),
              "run the newer sparkd that wrote it", file);
}

Result<> write_file(const Path& path, std::string_view content, mode_t mode) {
  const Fd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!fd || ::fchmod(fd.get(), mode) != 0) return system_failure("write the file", path.native());
  return at(path, write_all(fd.get(), content));
}

Result<> write_file_durably(const Path& path, std::string_view content, mode_t mode) {
  std::string temporary = path.native() + ".tmp-XXXXXX";
  const Fd fd(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!fd) return system_failure("write the file", path.native());
  Result<> done = at(path, write_all(fd.get(), content));
  if (done &&
      (::fchmod(fd.get(), mode) != 0 || ::fsync(fd.get()) != 0 || ::rename(temporary.c_str(), path.c_str()) != 0)) {
    done = system_failure("write the file", path.native());
  }
  if (done) return sync_folder(path.parent_path());
  ::unlink(temporary.c_str());
  return done;
}

Result<> make_folder(const Path& path, mode_t mode) {
  if (path.empty() || is_folder(path)) return {};
  if (!path.has_filename()) return make_folder(path.parent_path(), mode);
  TRY(make_folder(path.parent_path(), 0755));
  if (::mkdir(path.c_str(), mode) == 0 ? ::chmod(path.c_str(), mode) == 0 : is_folder(path)) return {};
  return system_failure("make the folder", path.native());
}

Result<> remove_tree(const Path& path) {
  std::error_code code;
  std::filesystem::remove_all(path, code);
  if (code == std::errc::permission_denied) {
    open_up(path);
    std::filesystem::remove_all(path, code);
  }
  if (code) return failure_of(code, "remove it", path);
  return {};
}

Result<> replace_folder(const Path& path, const Path& fresh) {
  if (::renameat2(AT_FDCWD, fresh.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0) return remove_tree(fresh);
  TRY(remove_tree(path));
  if (::rename(fresh.c_str(), path.c_str()) != 0) return system_failure("move the folder", fresh.native());
  return {};
}

bool exists(const Path& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

bool is_folder(const Path& path) {
  const int saved = errno;
  struct stat info{};
  const bool folder = ::stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode);
  errno = saved;
  return folder;
}

std::vector<std::string> list_folder(const Path& path) {
  std::vector<std::string> names;
  std::error_code code;
  for (std::filesystem::directory_iterator it(path, code), end; !code && it != end; it.increment(code)) {
    names.push_back(it->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Result<Fd> lock_folder(const Path& folder, std::string_view role) {
  Fd fd(::open((folder / kLockFile).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!fd) return system_failure("lock the state folder", folder.native());
  struct flock lock{.l_type = F_WRLCK};
  if (::fcntl(fd.get(), F_SETLK, &lock) == 0) return fd;
  ::fcntl(fd.get(), F_GETLK, &lock);
  return fail(fmt::format("process {} already uses this state folder", lock.l_pid),
              fmt::format("stop it, or give this {} another --state-dir", role), folder);
}

Result<Fd> await_folder_lock(const Path& folder) {
  Fd turn(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!turn || ::flock(turn.get(), LOCK_EX) != 0) return system_failure("lock the folder", folder.native());
  return turn;
}

std::optional<pid_t> lock_holder(const Path& folder) {
  const Fd fd(::open((folder / kLockFile).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock{.l_type = F_WRLCK};
  if (!fd || ::fcntl(fd.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

Fd watch_changes(const Path& path) {
  Fd fd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (!fd || ::inotify_add_watch(fd.get(), path.c_str(), IN_MODIFY | IN_CREATE | IN_MOVED_TO) < 0) return {};
  return fd;
}

void drain_changes(const Fd& watch) {
  std::array<char, 4096> events{};
  while (::read(watch.get(), events.data(), events.size()) > 0) {
  }
}

Result<SocketName> short_socket_name(const Path& socket) {
  constexpr size_t kMaxNameLength = 100;
  if (socket.native().size() <= kMaxNameLength) return SocketName{{}, socket};
  Fd folder(::open(socket.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder) return system_failure("open the folder", socket.parent_path().native());
  std::string path = fmt::format("/proc/self/fd/{}/{}", folder.get(), socket.filename().native());
  return SocketName{std::move(folder), std::move(path)};
}

}  // namespace sparkd::platform
