#include "core/health/tool_call.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "core/text/json_pointer.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr const char* kToolName = "get_weather";

std::string excerpt_of(const nlohmann::json& text) {
  return text.is_string() ? printable(fmt::format("{:.160}", join(words_of(text.get<std::string>()), " "))) : "";
}

}  // namespace

std::string tool_call_request(bool may_skip_thinking) {
  nlohmann::json body = nlohmann::json::parse(R"({
    "messages": [{"role": "user", "content": "What is the weather in Paris now? Use the tool."}],
    "tools": [{"type": "function", "function": {
      "description": "Returns the present weather in a city.",
      "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}],
    "tool_choice": "auto", "temperature": 0, "max_tokens": 768})");
  body["tools"][0]["function"]["name"] = kToolName;
  // Every second of thought delays the start.
  if (may_skip_thinking) body["chat_template_kwargs"] = {{"enable_thinking", false}};
  return body.dump();
}

std::string tool_call_failure(long status, const std::string& body) {
  const nlohmann::json reply = nlohmann::json::parse(
      body, [](int depth, nlohmann::json::parse_event_t /*event*/, nlohmann::json& /*value*/) { return depth < 16; },
      false);
  if (status / 100 != 2) {
    const nlohmann::json message = value_at(reply, "/error/message");
    return fmt::format("the engine answered HTTP {}: {}", status,
                       excerpt_of(message.is_string() ? message : nlohmann::json(body)));
  }
  const nlohmann::json call = value_at(reply, "/choices/0/message/tool_calls/0/function");
  if (call.is_null()) {
    const std::string content = excerpt_of(value_at(reply, "/choices/0/message/content"));
    if (contains(content, kToolName) && content.find_first_of("<[{") != std::string::npos)
      return fmt::format("the model's call came back as text, so the parser does not fit it: {}", content);
    return value_at(reply, "/choices/0/finish_reason") == "length"
               ? "the model was still writing at the limit of tokens, and had called nothing"
               : "the model answered without calling the tool: " + content;
  }
  if (value_at(call, "/name") != kToolName)
    return "the model called another tool: " + excerpt_of(value_at(call, "/name"));
  const nlohmann::json arguments = value_at(call, "/arguments");
  const bool is_object = arguments.is_string() ? trim(arguments.get<std::string>()).starts_with('{') &&
                                                     nlohmann::json::accept(arguments.get<std::string>())
                                               : arguments.is_object();
  return is_object ? "" : "the call's arguments are no JSON object: " + excerpt_of(arguments);
}

}  // namespace sparkd::core
