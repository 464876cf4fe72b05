#pragma once

#include <cstdint>
#include <optional>

#include "core/gateway/api.h"
#include "core/gateway/json_scanner.h"

namespace sparkd::core {

// Reads token counts and errors from a reply's body as it passes, without keeping the body. Pure; one thread at a time.
class ReplyReader {
 public:
  ReplyReader(Dialect dialect, bool is_stream) : dialect_(dialect), is_stream_(is_stream) {}

  void feed(std::string_view piece);

  uint64_t prompt_tokens() const { return prompt_tokens_; }
  // If a stream reports no usage, this counts its events with output. Most engines send one for each token.
  uint64_t generated_tokens() const { return generated_tokens_.value_or(events_with_output_); }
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

  Dialect dialect_;
  bool is_stream_;
  JsonScanner scanner_;
  size_t line_ = 0;  // The number of bytes of the current line so far.
  bool is_data_ = true;
  bool in_event_ = false;
  bool line_has_output_ = false;
  uint64_t events_with_output_ = 0;
  uint64_t prompt_tokens_ = 0;
  std::optional<uint64_t> generated_tokens_;
  bool reasoning_ = false;
  bool content_ = false;
  bool ran_out_ = false;
  bool error_ = false;
  bool ended_ = false;
  std::string opening_;  // The first bytes of the line's data.
};

}  // namespace sparkd::core
