#pragma once

#include <cstdint>
#include <optional>

#include "core/gateway/api.h"
#include "core/gateway/json_scanner.h"

namespace sparkd::core {

struct TokenCounts {
  uint64_t prompt = 0;
  std::optional<uint64_t> cached;  // A part of `prompt`. Not every engine tells it.
  uint64_t generated = 0;

  void add(const TokenCounts& more) {
    prompt += more.prompt;
    if (more.cached) cached = cached.value_or(0) + *more.cached;
    generated += more.generated;
  }
};

// Reads token counts and errors from a reply's body as it passes, without keeping the body. Pure; one thread at a time.
class ReplyReader {
 public:
  ReplyReader(Dialect dialect, bool is_stream) : dialect_(dialect), is_stream_(is_stream) {}

  void feed(std::string_view piece);

  // Until a stream has counted them, its events with output count as generated. Most engines send one for each token.
  TokenCounts tokens() const;
  // Empty unless this is a reply of the Responses API.
  const std::string& response_id() const { return response_id_; }
  bool has_output() const { return events_with_output_ > 0; }
  bool has_error() const { return error_; }
  // Returns whether the stream's last event has passed, after which clients may hang up.
  bool has_ended() const { return ended_; }
  bool ran_out_while_reasoning() const { return ran_out_ && reasoning_ && !content_; }
  bool is_between_events() const { return is_stream_ && line_ == 0 && !in_event_; }

 private:
  void feed_line(std::string_view piece);
  void take(const JsonScanner::Member& member);
  void take_text(const JsonScanner::Member& member);
  void take_count(const JsonScanner::Member& member);

  Dialect dialect_;
  bool is_stream_;
  JsonScanner scanner_;
  size_t line_ = 0;  // The number of bytes of the current line so far.
  bool is_data_ = true;
  bool in_event_ = false;
  bool line_has_output_ = false;
  uint64_t events_with_output_ = 0;
  uint64_t prompt_tokens_ = 0;        // The latest count.
  uint64_t whole_prompt_tokens_ = 0;  // The highest.
  std::optional<uint64_t> cached_tokens_;
  uint64_t cache_write_tokens_ = 0;  // Anthropic's API counts these, and the cached ones, apart from the prompt's.
  uint64_t generated_tokens_ = 0;
  bool reasoning_ = false;
  bool content_ = false;
  bool ran_out_ = false;
  bool error_ = false;
  bool ended_ = false;
  std::string response_id_;
  std::string opening_;  // The first bytes of the line's data.
};

}  // namespace sparkd::core
