#include "agent/assets/verifying_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kChunkBytes = 524'288;
constexpr off_t kWindow = off_t{4} << 20U;

// A page is dropped only with its whole large folio, so each range overlaps the one before.
void drop_before(int file, off_t end) {
  const off_t begin = std::max<off_t>(0, end - (3 * kWindow));
  if (end > 0) ::posix_fadvise(file, begin, end - begin, POSIX_FADV_DONTNEED);
}

}  // namespace

Result<> hash_file(int file, platform::Hasher& hasher, const std::function<void(int64_t)>& count,
                   const std::stop_token& stop) {
  std::string buffer(kChunkBytes, '\0');
  ::posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
  for (off_t place = 0; !stop.stop_requested();) {
    const ssize_t size = ::pread(file, buffer.data(), buffer.size(), place);
    if (size < 0) return platform::system_failure("read the file");
    if (size == 0) {
      if (place > kWindow) ::posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
      return {};
    }
    hasher.add({buffer.data(), static_cast<size_t>(size)});
    count(size);
    place += size;
    if (place % kWindow == 0) drop_before(file, place);
  }
  return unavailable("it was cancelled");
}

VerifyingWriter::VerifyingWriter(int partial, const v1::File& file, std::function<void(int64_t)> count)
    : partial_(partial), file_(file), count_(std::move(count)), hasher_(file.hash(), file.size()), hashing_([this] {
        while (!full_.closed()) {
          std::optional<std::string> piece = full_.pop(1h);
          if (!piece) continue;
          hasher_.add(*piece);
          spare_.push_or_replace(*std::move(piece));
          if (--unhashed_ == 0) unhashed_.notify_all();
        }
      }) {}

VerifyingWriter::~VerifyingWriter() {
  (void)flush();
  full_.close();
}

Result<> VerifyingWriter::resume(const std::stop_token& stop) {
  const off_t size = ::lseek(partial_, 0, SEEK_END);
  if (size < 0 || std::cmp_greater(size, file_.size())) return reset();
  sent_to_disk_ = written_ = size;
  return size == 0 ? Result<>() : hash_file(partial_, hasher_, [](int64_t /*size*/) {}, stop);
}

Result<> VerifyingWriter::reset() {
  await_hashing();
  count_(-static_cast<int64_t>(size()));
  hasher_ = platform::Hasher(file_.hash(), file_.size());
  sent_to_disk_ = written_ = filled_ = 0;
  if (::ftruncate(partial_, 0) != 0 || ::lseek(partial_, 0, SEEK_SET) != 0)
    return platform::system_failure("empty the file");
  return {};
}

std::span<char> VerifyingWriter::buffer() {
  if (buffer_.empty()) {
    buffer_ = spare_.pop(0ms).value_or("");
    buffer_.resize(std::min<uint64_t>(kChunkBytes, file_.size() + 1));
  }
  return std::span(buffer_).subspan(filled_);
}

Result<> VerifyingWriter::commit(size_t size) {
  filled_ += size;
  count_(static_cast<int64_t>(size));
  if (this->size() <= file_.size()) return filled_ == buffer_.size() ? flush() : Result<>();
  TRY(reset());
  return unavailable("more came than the file's size");
}

Result<> VerifyingWriter::write(std::string_view data) {
  while (!data.empty()) {
    const std::span<char> space = buffer();
    const size_t size = data.copy(space.data(), space.size());
    TRY(commit(size));
    data.remove_prefix(size);
  }
  return {};
}

// The disk writes one window while the next is filled.
Result<> VerifyingWriter::flush() {
  if (filled_ == 0) return {};
  std::string piece = std::exchange(buffer_, {});
  piece.resize(std::exchange(filled_, 0));
  TRY(platform::write_all(partial_, piece));
  written_ += piece.size();
  ++unhashed_;
  full_.push(std::move(piece));
  const auto begun = static_cast<off_t>(sent_to_disk_);
  if (static_cast<off_t>(written_) - begun < kWindow) return {};
  sent_to_disk_ = written_;
  ::sync_file_range(partial_, begun, 0, SYNC_FILE_RANGE_WRITE);
  // An error that this wait reports would not be reported again.
  if (begun > 0 && ::sync_file_range(partial_, 0, begun, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 &&
      (errno == EIO || errno == ENOSPC))
    return platform::system_failure("write");
  drop_before(partial_, begun);
  return {};
}

void VerifyingWriter::await_hashing() {
  for (int left = unhashed_; left != 0; left = unhashed_) unhashed_.wait(left);
}

Result<bool> VerifyingWriter::finish() {
  TRY(flush());
  if (::fdatasync(partial_) != 0) return platform::system_failure("write");
  ::posix_fadvise(partial_, 0, 0, POSIX_FADV_DONTNEED);
  await_hashing();
  return written_ == file_.size() && hasher_.finish() == file_.hash();
}

Result<> copy_rest(int source, VerifyingWriter& writer, const std::stop_token& stop) {
  ::posix_fadvise(source, 0, 0, POSIX_FADV_SEQUENTIAL);
  while (!stop.stop_requested()) {
    const std::span<char> space = writer.buffer();
    const auto place = static_cast<off_t>(writer.size());
    const ssize_t size = ::pread(source, space.data(), space.size(), place);
    if (size < 0) return unavailable(platform::system_failure("read the file").value().cause, "check its disk");
    if (size == 0) {
      ::posix_fadvise(source, 0, 0, POSIX_FADV_DONTNEED);
      return {};
    }
    TRY(writer.commit(size));
    if (place / kWindow != (place + size) / kWindow) drop_before(source, place);
  }
  return unavailable("it was cancelled");
}

}  // namespace sparkd::agent
