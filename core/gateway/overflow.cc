#include "core/gateway/overflow.h"

#include <array>

#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {

// The wordings are those of vLLM, SGLang, llama.cpp, Ollama and TensorRT-LLM. Only a message's opening is searched,
// since an error of another kind may quote the prompt.
std::optional<Overflow> overflow_in(const std::string& message) {
  static const RE2 refusal(
      R"((?i)^[^{\[]{0,160}(?:maximum context length|maximum model length|(?:model's|exceeds the) context length|)"
      R"(available context size|(?:greater than|exceeds the) max_model_len|)"
      R"(exceed max_seq_len|exceeds the maximum allowed length|prompt is too long))",
      RE2::Latin1);
  static const RE2 context(
      R"((?i)(?:context length|model length|context size|allowed length|max_model_len|max_seq_len)\D{0,20}(\d{1,12}))");
  // vLLM stops counting once it knows that the request is too long, and then says "at least".
  static const RE2 prompt(
      R"((?:(?:contains|has|passed) (\d{1,12}) input tokens|(\d{1,12}) (?:tokens from the input|in the messages)|)"
      R"((?:(?:request|[Ii]nput|[Ii]nput length|prompt) \((?:length )?|prompt length )(\d{1,12})))");
  if (!RE2::PartialMatch(message, refusal)) return std::nullopt;
  Overflow overflow{message};
  RE2::PartialMatch(message, context, &overflow.context_tokens);
  std::array<std::string, 3> counts;
  RE2::PartialMatch(message, prompt, counts.data(), &counts[1], &counts[2]);
  overflow.prompt_tokens = to_integer(counts[0] + counts[1] + counts[2]).value_or(0);
  return overflow;
}

uint64_t longest_reply_in(const std::string& message) {
  static const RE2 most(R"(^[^{\[]{0,160}supports at most (\d{1,12}) completion tokens)", RE2::Latin1);
  uint64_t tokens = 0;
  RE2::PartialMatch(message, most, &tokens);
  return tokens;
}

Refusal refusal_of(const Overflow& overflow, Dialect dialect) {
  const uint64_t context = overflow.context_tokens;
  std::string opening = "prompt is too long";
  if (dialect == Dialect::kAnthropic && context > 0 && overflow.prompt_tokens > context)
    opening += fmt::format(": {} tokens > {} maximum", overflow.prompt_tokens, context);
  if (dialect != Dialect::kAnthropic)
    opening = fmt::format("This model's maximum context length is {}, and the prompt is too long",
                          context > 0 ? count_of(context, "token") : "exceeded");
  return {400, kContextExceeded, fmt::format("{}; the engine says: {}", opening, overflow.message)};
}

}  // namespace sparkd::core
