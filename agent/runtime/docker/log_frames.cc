#include "agent/runtime/docker/log_frames.h"

#include <cstring>
#include <ctime>

#include "core/text/text.h"

namespace sparkd::agent {

int64_t parse_timestamp(const std::string& text) {
  constexpr size_t kDigits = 9;
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return 0;
  std::string fraction = *rest == '.' ? std::string(rest + 1, std::strspn(rest + 1, "0123456789")) : "";
  fraction.resize(kDigits, '0');
  return (int64_t{::timegm(&parts)} * 1'000'000'000) + core::to_integer(fraction).value_or(0);
}

void take_frames(std::string& unread, const std::function<void(std::string_view frame, bool standard_error)>& each) {
  constexpr size_t kHeaderSize = 8;
  std::string_view rest = unread;
  while (rest.size() >= kHeaderSize) {
    size_t size = 0;
    for (const unsigned byte : rest.substr(4, 4)) size = (size << 8U) | byte;
    if (rest.size() < kHeaderSize + size) break;
    each(rest.substr(kHeaderSize, size), rest.front() == 2);
    rest.remove_prefix(kHeaderSize + size);
  }
  unread.erase(0, unread.size() - rest.size());
}

LogLines LogFrames::feed(std::string_view data) {
  LogLines lines;
  take_frames(unread_.append(data), [&](std::string_view frame, bool standard_error) {
    const size_t space = frame.find(' ');
    v1::LogLine& open = open_.at(standard_error ? 1 : 0);
    open.set_unix_ns(parse_timestamp(std::string(frame.substr(0, space))));
    std::string& text = open.mutable_text()->append(frame.substr(space + 1));
    const size_t ended = text.size() >= kMaxLogLineBytes ? text.size() : text.find_last_of("\r\n") + 1;
    if (ended > 0) add_log_lines(lines, open.unix_ns(), std::string_view(text).substr(0, ended));
    text.erase(0, ended);
  });
  return lines;
}

LogLines LogFrames::finish() {
  LogLines lines;
  for (const v1::LogLine& open : std::exchange(open_, {})) {
    if (!open.text().empty()) lines.push_back(open);
  }
  return lines;
}

}  // namespace sparkd::agent
