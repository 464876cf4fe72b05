#pragma once

#include <string>
#include <string_view>

namespace sparkd::core {

// Takes the event with the token counts out of an OpenAI stream whose client has not asked for it. When asked for that
// event, engines move fields there from the event before (vLLM its fingerprint, llama.cpp its timings). So the event
// that ends a choice is held until the next one has come, and gets those fields back. Pure; one thread at a time.
class UsageFilter {
 public:
  static constexpr size_t kMaxEventBytes = size_t{1} << 20U;  // A longer event passes unread.

  // Returns what the client is to get now, which is whole events.
  std::string feed(std::string_view piece);
  // Gives up the held event, if the next is slow to come.
  std::string release();
  // Gives up everything, at the stream's end.
  std::string finish();

 private:
  void take_event(std::string_view event, std::string& out);

  std::string unread_;
  std::string held_;
};

}  // namespace sparkd::core
