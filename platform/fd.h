#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string_view>
#include <utility>

#include "platform/result.h"

// File descriptors, and blocking I/O on them that a stop token can interrupt. Any thread.
namespace sparkd::platform {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Returns the error for an `action` that has failed with the current errno. Common causes come with a remedy.
Failure system_failure(std::string_view action, std::string_view place = {});

Result<> write_all(int fd, std::string_view data);

// Returns the end to read, and the end to write.
Result<std::pair<Fd, Fd>> make_pipe();
// Waits for data. Returns nothing at the end of the input, on an error, or once a stop is requested.
std::optional<std::string> read_some(int fd, const std::stop_token& stop);
// Writes all data to a non-blocking descriptor, and gives up on an error or once a stop is requested.
void write_until(int fd, std::string_view data, const std::stop_token& stop);

enum class Wake : unsigned char { kReadable, kStopped, kTimeout };
// A negative `fd` waits for the stop or the timeout alone.
Wake wait_readable(int fd, const std::stop_token& stop, std::optional<std::chrono::milliseconds> timeout = {});

// Sleeps between two tries of something that offers no event. Returns false if a stop was requested.
bool pause(const std::stop_token& stop, std::chrono::milliseconds duration);

}  // namespace sparkd::platform
