#include "core/derive/parsers.h"

#include <array>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

// One way of writing tool calls. The first format that matches counts.
struct ChatFormat {
  const char* markers;       // The template has each of these, which are separated by blanks.
  const char* architecture;  // The start of its name. With no markers, it decides alone.
  const char* tool_calls;
  const char* reasoning;
  const char* thought = "</think>";  // The template has this if the model thinks. Empty if it always does.
};

constexpr std::array<ChatFormat, 38> kChatFormats{{
    // vLLM writes the prompts of these itself, so they may have no template.
    {"", "DeepseekV41", "deepseek_v41", "deepseek_v41", ""},
    {"", "DeepseekV4", "deepseek_v4", "deepseek_v4", ""},
    {"", "DeepseekV32", "deepseek_v32", "deepseek_v3", ""},
    {"", "KimiK3", "kimi_k3", "kimi_k3", ""},
    {"", "GptOss", "openai", "openai_gptoss", ""},
    // These share their markers with a commoner format.
    {"<function=", "Step3p", "step3p5", "step3p5", ""},
    {"<arg_key>", "Laguna", "poolside_v1", "poolside_v1"},
    {"<arg_key> <|role_end|>", "", "ling3", "ling3"},
    {"<tool_call>", "MiMoV2", "mimo", "mimo"},

    {"<|channel>", "", "gemma4", "gemma4", ""},
    {"<|channel|>", "", "openai", "openai_gptoss", ""},
    {"<start_function_call>", "", "functiongemma", ""},
    {"<|tool_calls_section_begin|>", "", "kimi_k2", "kimi_k2"},
    {"<mm:think>", "", "minimax_m3", "minimax_m3", ""},
    {"<minimax:tool_call>", "", "minimax_m2", "minimax_m2", ""},
    {"｜DSML｜ function_calls", "", "deepseek_v32", "deepseek_v3"},
    {"｜DSML｜", "", "deepseek_v4", "deepseek_v4", ""},
    {"<｜tool▁calls▁begin｜> ```json", "", "deepseek_v3", "deepseek_r1"},
    {"<｜tool▁calls▁begin｜>", "", "deepseek_v31", "deepseek_v3"},
    {"<seed:tool_call>", "", "seed_oss", "seed_oss", "<seed:think>"},
    {"<ifm|tool_call>", "", "k2_horizon", "k2_horizon", ""},
    {"<|content_invoke_tool_json|>", "", "inkling", "inkling", ""},
    {"<atem:function_calls>", "", "muse_glimmer", "muse_glimmer", ""},
    {"<steptml:invoke", "", "step3", "step3"},
    {"<|tools_prefix|>", "", "apertus", ""},
    {"<|tool_call_start|>", "", "lfm2", "qwen3"},
    {"<tool_sep <arg_key", "", "hy_v3", "hy_v3", "</think"},
    {"{function-name}<arg_key>", "", "glm47", "glm45", ""},
    {"<arg_key>", "", "glm45", "glm45", ""},
    {"<function= <parameter= truncate_history_thinking", "", "qwen3_coder", "nemotron_v3", ""},
    {"<function= <parameter=", "", "qwen3_coder", "qwen3"},
    {"[TOOL_CALLS]", "", "mistral", "mistral", "[THINK]"},
    {"<|tool_call|> <|start_of_role|>", "", "granite", ""},
    {"<|header_start|> ipython", "", "llama4_pythonic", ""},
    {"<|start_header_id|> ipython", "", "llama3_json", ""},
    {"<function_calls> <functions>", "Olmo", "olmo3", "olmo3", "<think>"},
    {"<tool_call> <|start_of_role|>", "", "granite4", ""},
    {"<tool_call>", "", "hermes", "qwen3"},
}};

// A reasoning parser would take the whole answer of a model that does not think for its thoughts. Such a model's
// template may still have the marker, to drop the thoughts in a conversation's history.
bool thinks(const std::string& chat_template, const std::string& name, const std::string& marker) {
  static const RE2 named("(?i)think|reason|-r1");
  if (marker != "</think>") return contains(chat_template, marker);
  const size_t prompt = chat_template.rfind("add_generation_prompt");
  return contains(chat_template.substr(prompt == std::string::npos ? 0 : prompt), "<think>") ||
         (contains(chat_template, "think>") &&
          (contains(chat_template, "enable_thinking") || RE2::PartialMatch(name, named)));
}

Parsers match_format(const std::string& chat_template, const std::string& architecture, const std::string& name) {
  static const RE2 uses_tools(R"(\{[%{][^}]*\b(?:custom_|xml_)?tools\b)", RE2::Latin1);
  Parsers parsers{RE2::PartialMatch(chat_template, uses_tools)};
  for (const ChatFormat& format : kChatFormats) {
    const Strings markers = words_of(format.markers);
    if (!architecture.starts_with(format.architecture) ||
        !std::ranges::all_of(markers, [&](const std::string& it) { return contains(chat_template, it); }))
      continue;
    // DeepSeek's own templates can show earlier calls, but have no place for the tools.
    parsers.has_tools = parsers.has_tools || !contains(format.markers, "tool▁calls");
    if (parsers.has_tools) parsers.tool_calls = format.tool_calls;
    if (thinks(chat_template, name, format.thought)) parsers.reasoning = format.reasoning;
    parsers.evidence =
        markers.empty() ? "its architecture is " + architecture : "its chat template has " + join(markers, " and ");
    return parsers;
  }
  if (thinks(chat_template, name, "</think>")) {
    parsers.reasoning = contains(chat_template, "enable_thinking") ? "qwen3" : "deepseek_r1";
    parsers.evidence = "its chat template has <think>";
  }
  return parsers;
}

}  // namespace

Parsers choose_parsers(const std::string& chat_template, const std::string& architecture, const std::string& name) {
  static const RE2 on_by_default(
      R"re((?i)enable_thinking (?:is false|== ?false|is not defined or|is undefined or|is defined and not )|)re"
      R"re(enable_thinking ?(?:= ?true|\| ?default\(true|is defined else true))re",
      RE2::Latin1);
  Parsers parsers = match_format(chat_template, architecture, name);
  parsers.thinks_only_if_asked = parsers.reasoning == "qwen3" && contains(chat_template, "enable_thinking") &&
                                 !RE2::PartialMatch(chat_template, on_by_default);
  return parsers;
}

}  // namespace sparkd::core
