#pragma once

#include "core/gateway/overflow.h"
#include "core/gateway/request_body.h"
#include "core/gateway/routes.h"

namespace sparkd::core {

// Adapts one request to its engine: the model's name and parameters, a limit on the reply that fits the context, and
// the ask for a stream's token counts. The gateway has no tokenizer, so it learns what fits from the engine's refusal.
// Pure; one thread at a time.
class Adapter {
 public:
  enum class Verdict : unsigned char { kPassOn, kSendAgain, kOverflow };

  explicit Adapter(const Operation& operation) : operation_(operation) {}

  // Returns the changes for the next request to the engine.
  RequestBody::Changes adapt(const RequestBody& body, const NamedModel& model, const Backend& backend);
  // The path of that request, for an engine whose API is at /v1.
  std::string_view path() const;
  // That request only counts the prompt's tokens, so its reply is for judge().
  bool is_counting() const { return counting_; }
  // That request asks for token counts that the client has not asked for.
  bool asks_for_usage() const { return asks_for_usage_; }
  bool has_lowered_limit() const { return has_lowered_limit_; }

  // Takes the engine's error, or its count. It says kSendAgain only a few times.
  Verdict judge(unsigned status, std::string_view reply);
  Refusal overflow() const { return refusal_of(overflow_, operation_.dialect); }

 private:
  void fit_limit(const RequestBody& body, RequestBody::Changes& changes);
  void ask_for_usage(const RequestBody& body, RequestBody::Changes& changes);
  Verdict judge_count(std::string_view reply);
  Verdict lower_limit();
  Verdict send_with(uint64_t limit);

  const Operation& operation_;
  uint64_t context_tokens_ = 0;
  uint64_t limit_ = 0;              // What was last sent. 0 is none.
  std::optional<uint64_t> fitted_;  // Set after a refusal. 0 leaves the limit out.
  Overflow overflow_;
  int lowerings_ = 0;
  bool counting_ = false;
  bool asks_for_usage_ = false;
  bool takes_stream_options_ = true;
  bool has_lowered_limit_ = false;
};

}  // namespace sparkd::core
