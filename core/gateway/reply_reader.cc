#include "core/gateway/reply_reader.h"

#include <array>
#include <tuple>
#include <utility>

#include "core/text/text.h"

namespace sparkd::core {

void ReplyReader::feed(std::string_view piece) {
  if (!is_stream_) {
    scanner_.feed(piece, [this](const JsonScanner::Member& it) { take(it); });
    return;
  }
  for (size_t end = 0; (end = piece.find('\n')) != std::string_view::npos; piece.remove_prefix(end + 1)) {
    feed_line(piece.substr(0, end));
    in_event_ = line_ > 0;
    events_with_output_ += std::exchange(line_has_output_, false) ? 1 : 0;
    ended_ = ended_ || trim(opening_) == "[DONE]";
    opening_.clear();
    line_ = 0;
    is_data_ = true;
    scanner_.restart();
  }
  feed_line(piece);
}

void ReplyReader::feed_line(std::string_view piece) {
  constexpr std::string_view kData = "data:";
  if (piece.ends_with('\r')) piece.remove_suffix(1);
  const std::string_view awaited = kData.substr(std::min(line_, kData.size()), piece.size());
  is_data_ = is_data_ && piece.starts_with(awaited);
  line_ += piece.size();
  if (!is_data_) return;
  constexpr size_t kOpening = 8;
  opening_ += piece.substr(awaited.size(), kOpening - opening_.size());
  scanner_.feed(piece.substr(awaited.size()), [this](const JsonScanner::Member& it) { take(it); });
}

void ReplyReader::take(const JsonScanner::Member& member) {
  const std::string_view key = member.key;
  if (member.depth == 1 && key == "error" && member.text != "null") error_ = true;
  if (member.depth == 1 && key == "type" && (member.text == "error" || member.text == "response.failed")) error_ = true;
  constexpr std::array<std::string_view, 5> kLastEvents{"message_stop", "response.completed", "response.incomplete",
                                                        "response.failed", "transcript.text.done"};
  if (member.depth == 1 && key == "type" && has(kLastEvents, member.text)) ended_ = true;
  if (member.kind == '"' && !member.text.empty()) return take_text(member);
  if (member.depth <= 4 && key.ends_with("_tokens")) take_count(member);
}

// vLLM's first Anthropic event counts the whole prompt as input, and its last one moves a part of that to the cache.
void ReplyReader::take_count(const JsonScanner::Member& member) {
  constexpr int64_t kMaxCount = int64_t{1} << 40U;  // No sum of such counts overflows.
  const std::string_view key = member.key;
  const int64_t count = to_integer(member.text).value_or(-1);
  if (count < 0 || count > kMaxCount) return;
  if (key == "cached_tokens" && member.parent.ends_with("_tokens_details")) cached_tokens_ = count;
  if (member.parent != "usage" || member.depth > 3) return;
  if (key == "completion_tokens" || key == "output_tokens") generated_tokens_ = count;
  if (key == "prompt_tokens" || key == "input_tokens") {
    whole_prompt_tokens_ = std::max<uint64_t>(whole_prompt_tokens_, count);
    prompt_tokens_ = count;
  }
  if (key == "cache_read_input_tokens") cached_tokens_ = count;
  if (key == "cache_creation_input_tokens") cache_write_tokens_ = count;
}

TokenCounts ReplyReader::tokens() const {
  const uint64_t generated = generated_tokens_ > 0 || !is_stream_ ? generated_tokens_ : events_with_output_;
  const uint64_t apart = dialect_ == Dialect::kAnthropic ? cached_tokens_.value_or(0) + cache_write_tokens_ : 0;
  return {std::max(whole_prompt_tokens_, prompt_tokens_ + apart), cached_tokens_, generated};
}

void ReplyReader::take_text(const JsonScanner::Member& member) {
  const auto [parent, key, text] = std::tuple(member.parent, member.key, member.text);
  bool reasoning = false;
  bool content = false;
  if (dialect_ == Dialect::kOpenAi) {
    const bool of_message = parent == "delta" || parent == "message";
    reasoning = of_message && (key == "reasoning" || key == "reasoning_content");
    content = (of_message && key == "content") || (parent == "choices" && key == "text") || parent == "function";
    ran_out_ = ran_out_ || (key == "finish_reason" && text == "length");
  } else if (dialect_ == Dialect::kAnthropic) {
    reasoning = key == "thinking";
    content = key == "text" || key == "partial_json" || (key == "type" && text == "tool_use");
    ran_out_ = ran_out_ || (key == "stop_reason" && text == "max_tokens");
  } else {
    if (key == "id" && (is_stream_ ? parent == "response" && member.depth == 2 : member.depth == 1))
      response_id_ = text;
    // Only the type says what a text is, and the type may come after the text.
    const bool is_type = key == "type" && parent != "tools" && parent != "tool_choice";
    reasoning_ = reasoning_ || (is_type && contains(text, "reasoning"));
    content_ = content_ || (is_type && (contains(text, "output_text") || contains(text, "function_call")));
    line_has_output_ = line_has_output_ || key == "delta";
    ran_out_ = ran_out_ || (key == "reason" && text == "max_output_tokens");
  }
  reasoning_ = reasoning_ || reasoning;
  content_ = content_ || content;
  line_has_output_ = line_has_output_ || reasoning || content;
}

}  // namespace sparkd::core
