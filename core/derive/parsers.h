#pragma once

#include <string>

// Chooses vLLM's parsers for tool calls and for reasoning, from a model's chat template. Pure; any thread.
namespace sparkd::core {

struct Parsers {
  bool has_tools = false;  // The model can be given tools, even if no parser is known for its calls.
  std::string tool_calls;
  std::string reasoning;
  bool thinks_only_if_asked = false;  // Although its parser expects thoughts unless it is told otherwise.
  std::string evidence;               // What identified the format, such as "its chat template has <tool_call>".
};

// `name` is the model's. Some models share a template with a sibling that thinks, and only their name tells them apart.
Parsers choose_parsers(const std::string& chat_template, const std::string& architecture, const std::string& name);

}  // namespace sparkd::core
