#include "agent/guard/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace sparkd::agent {

Path SharedTable::path_for(const std::string& node_id) {
  return Path(::geteuid() == 0 ? "/run" : "/dev/shm") / ("sparkd-guard-v1-" + node_id);
}

Result<SharedTable> SharedTable::open(const Path& path, bool create) {
  platform::Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), 0600));
  struct stat info{};
  if (!file || ::fstat(file.get(), &info) != 0)
    return platform::system_failure("open the guard's table", path.native());
  // Whoever can write to the table chooses what is killed.
  if (!S_ISREG(info.st_mode) || info.st_uid != ::geteuid() || (info.st_mode & 077U) != 0)
    return fail("the guard's table is not this user's alone", "delete it, and restart the agent", path);
  errno = ::posix_fallocate(file.get(), 0, sizeof(GuardTable));
  void* memory = errno != 0 ? MAP_FAILED
                            : ::mmap(nullptr, sizeof(GuardTable), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                                     file.get(), 0);
  if (memory == MAP_FAILED) return platform::system_failure("map the guard's table", path.native());
  return SharedTable(std::move(file),
                     {static_cast<GuardTable*>(memory), [](GuardTable* it) { ::munmap(it, sizeof *it); }});
}

bool SharedTable::claim() const {
  flock whole{.l_type = F_WRLCK};
  return ::fcntl(file_.get(), F_OFD_SETLK, &whole) == 0;
}

bool SharedTable::is_claimed() const {
  flock whole{.l_type = F_WRLCK};
  return ::fcntl(file_.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace sparkd::agent
