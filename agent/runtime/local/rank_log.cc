#include "agent/runtime/local/rank_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <deque>

#include "core/text/text.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::Fd;

Path current_file(const Path& folder) {
  return folder / "log";
}
Path earlier_file(const Path& folder) {
  return folder / "log.1";
}

Fd open_to_read(const Path& file) {
  return Fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
}

ino_t inode_of(const Fd& file) {
  struct stat info{};
  return ::fstat(file.get(), &info) == 0 ? info.st_ino : 0;
}

// Reads one file as far as it has been written.
struct Cursor {
  Fd file;
  std::string unread;

  bool drain(const LogSink& sink) {
    std::array<char, 65536> buffer{};
    for (ssize_t count = 0; (count = ::read(file.get(), buffer.data(), buffer.size())) > 0;) {
      LogLines lines;
      for (const std::string_view row : core::take_lines(unread, {buffer.data(), static_cast<size_t>(count)})) {
        const size_t space = row.find(' ');
        add_log_lines(lines, core::to_integer(row.substr(0, space)).value_or(0), row.substr(space + 1));
      }
      if (!sink(std::move(lines))) return false;
    }
    return true;
  }
};

bool read_backlog(const Path& folder, Cursor& current, std::optional<uint32_t> tail, const LogSink& sink) {
  constexpr size_t kBatch = 8;
  std::deque<v1::LogLine> last;
  const LogSink keep_last = [&](const LogLines& lines) {
    last.insert(last.end(), lines.begin(), lines.end());
    while (last.size() > tail.value_or(0)) last.pop_front();
    return true;
  };
  Cursor earlier{open_to_read(earlier_file(folder))};
  if (inode_of(earlier.file) != inode_of(current.file) && !earlier.drain(tail ? keep_last : sink)) return false;
  if (!current.drain(tail ? keep_last : sink)) return false;
  while (!last.empty()) {
    const auto end = last.begin() + static_cast<ptrdiff_t>(std::min(kBatch, last.size()));
    if (!sink({last.begin(), end})) return false;
    last.erase(last.begin(), end);
  }
  return true;
}

}  // namespace

void RankLogWriter::write(std::string_view output) {
  const std::string stamp = std::to_string(platform::unix_ns()) + " ";
  std::string lines;
  for (const char byte : output) {
    if (byte != '\n') unfinished_ += byte;
    if (byte == '\n' || byte == '\r' || unfinished_.size() >= kMaxLogLineBytes)
      lines += stamp + std::exchange(unfinished_, {}) + "\n";
  }
  store(lines);
}

void RankLogWriter::finish() {
  if (!unfinished_.empty()) write("\n");
}

void RankLogWriter::store(const std::string& lines) {
  if (size_ + lines.size() > max_file_bytes_ && size_ > 0) {
    (void)std::rename(current_file(folder_).c_str(), earlier_file(folder_).c_str());
    file_ = Fd();
    size_ = 0;
  }
  if (!file_) file_ = Fd(::open(current_file(folder_).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (platform::write_all(file_.get(), lines)) size_ += lines.size();
}

Result<> clear_rank_log(const Path& folder) {
  TRY(platform::remove_tree(earlier_file(folder)));
  return platform::write_file(current_file(folder), "");
}

void read_rank_log(const Path& folder, const LogQuery& query, const std::function<bool()>& running, const LogSink& sink,
                   const std::stop_token& stop) {
  const Fd watch = query.follow ? platform::watch_changes(folder) : Fd();
  Cursor current{open_to_read(current_file(folder))};
  if (!read_backlog(folder, current, query.tail, sink)) return;
  for (bool more = query.follow; more;) {
    more = running();
    Fd newest = open_to_read(current_file(folder));
    if (!current.drain(sink)) return;
    if (newest && inode_of(newest) != inode_of(current.file)) {
      current = {std::move(newest)};
      if (!current.drain(sink)) return;
    }
    if (more && platform::wait_readable(watch.get(), stop, 250ms) == platform::Wake::kStopped) return;
    platform::drain_changes(watch);
  }
}

}  // namespace sparkd::agent
