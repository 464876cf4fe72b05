#include "core/connect/clients.h"

#include <array>

namespace sparkd::core {
namespace {

// The longest that Claude Code allows, and more than a request waits for a load by default.
constexpr int kPatienceMs = 30 * 60 * 1000;

// Agents keep room for the reply free, so a short context needs a short reply.
uint64_t output_tokens(const Connection& to) {
  return std::min<uint64_t>(32000, to.context_tokens / 4);
}

ClientSetup claude_code(const Connection& to) {
  std::map<std::string, std::string> env{
      {"ANTHROPIC_BASE_URL", to.url},
      {"ANTHROPIC_AUTH_TOKEN", to.key},
      {"ANTHROPIC_API_KEY", ""},  // A key of Anthropic's would be sent along.
      {"ANTHROPIC_MODEL", to.model},
      {"API_TIMEOUT_MS", std::to_string(kPatienceMs)},
      {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", std::to_string(kPatienceMs)},
      {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"}};  // That line opens the prompt, and would spoil the engine's cache.
  for (const char* cloud : {"BEDROCK", "VERTEX", "FOUNDRY"}) env[fmt::format("CLAUDE_CODE_USE_{}", cloud)] = "0";
  for (const char* family : {"HAIKU", "SONNET", "OPUS", "FABLE"})
    env[fmt::format("ANTHROPIC_DEFAULT_{}_MODEL", family)] = to.model;
  if (to.context_tokens > 0) {
    env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = std::to_string(to.context_tokens);
    env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = std::to_string(output_tokens(to));
  }
  return {.files = {{"settings.json", FileFormat::kJson, {{"env", env}}, "~/.claude", "CLAUDE_CONFIG_DIR"}},
          .command = {"claude", "--settings", ClientSetup::kFile},  // Its own file would beat the variables.
          .variables = env,
          .needs_only_variables = true,
          .advice = to.model.starts_with("claude-")
                        ? "Claude Code ignores the context length for a name that begins with claude-."
                        : ""};
}

ClientSetup codex(const Connection& to) {
  Json settings{{"model", to.model}, {"model_provider", "sparkd"}};
  if (to.context_tokens > 0) settings["model_context_window"] = to.context_tokens;
  const Json provider{{"name", "sparkd"},
                      {"base_url", to.url + "/v1"},
                      {"wire_api", "responses"},
                      {"stream_idle_timeout_ms", kPatienceMs}};
  Strings command{"codex", "-c", R"(model_providers.sparkd.env_key="SPARKD_API_KEY")"};
  for (const auto& [prefix, table] : {std::pair("", settings), {"model_providers.sparkd.", provider}}) {
    for (const auto& [name, value] : table.items())
      command.insert(command.end(), {"-c", fmt::format("{}{}={}", prefix, name, dump(value, -1))});
  }
  (settings["model_providers"]["sparkd"] = provider)["experimental_bearer_token"] = to.key;
  return {.files = {{"config.toml", FileFormat::kToml, settings, "~/.codex", "CODEX_HOME", "",
                     R"((?m)^(profile|model_auto_compact_token_limit)\s*=)"}},
          .command = command,
          .variables = {{"SPARKD_API_KEY", to.key}}};
}

ClientSetup opencode(const Connection& to) {
  Json model{{"name", to.model}};
  if (to.context_tokens > 0) model["limit"] = {{"context", to.context_tokens}, {"output", output_tokens(to)}};
  if (has(to.capabilities, "vision"))
    model["modalities"] = {{"input", Strings{"text", "image"}}, {"output", Strings{"text"}}};
  Json settings{{"model", "sparkd/" + to.model}};
  settings["provider"]["sparkd"] = {{"npm", "@ai-sdk/openai-compatible"},
                                    {"name", "sparkd"},
                                    {"options", {{"baseURL", to.url + "/v1"}, {"apiKey", to.key}, {"timeout", false}}},
                                    {"models", {{to.model, model}}}};
  return {.files = {{"opencode/opencode.json", FileFormat::kJson, settings, "~/.config", "XDG_CONFIG_HOME",
                     "opencode/opencode.jsonc"}},
          .command = {"opencode"},
          .variables = {{"OPENCODE_CONFIG_CONTENT", dump(settings, -1)}}};
}

ClientSetup open_webui(const Connection& to) {
  const std::map<std::string, std::string> env{{"OPENAI_API_BASE_URL", to.url + "/v1"},
                                               {"OPENAI_API_KEY", to.key},
                                               {"ENABLE_OLLAMA_API", "false"},
                                               {"DEFAULT_MODELS", to.model}};
  return {
      .files = {{"open-webui.env", FileFormat::kEnv, env, "."}},
      .command = {"open-webui"},
      .usual_arguments = {"serve"},
      .variables = env,
      .needs_only_variables = true,
      .needs_tools = false,
      .advice =
          "Open WebUI reads these at its first start. Later, enter the URL and the key under Admin Settings, "
          "Connections.\nA container takes the file with --env-file, and reaches 127.0.0.1 only with --network host."};
}

ClientSetup aider(const Connection& to) {
  const std::string name = "openai/" + to.model;
  const int timeout_s = kPatienceMs / 1000;
  Json facts{{"litellm_provider", "openai"},
             {"mode", "chat"},
             {"input_cost_per_token", 0},
             {"output_cost_per_token", 0},
             {"supports_vision", has(to.capabilities, "vision")}};
  if (to.context_tokens > 0)
    facts.update({{"max_input_tokens", to.context_tokens}, {"max_output_tokens", output_tokens(to)}});
  const Json options{
      {"model", name}, {"openai-api-base", to.url + "/v1"}, {"openai-api-key", to.key}, {"timeout", timeout_s}};
  return {.files = {{".aider.conf.yml", FileFormat::kYaml, options},
                    {".aider.model.metadata.json", FileFormat::kJson, {{name, facts}}}},
          .command = {"aider", "--model", name, "--openai-api-base", to.url + "/v1", "--timeout",
                      std::to_string(timeout_s), "--model-metadata-file", ClientSetup::kFile},
          .variables = {{"AIDER_OPENAI_API_KEY", to.key}},
          .needs_tools = false};
}

constexpr std::array kSetups{claude_code, codex, opencode, open_webui, aider};

}  // namespace

const Strings& client_names() {
  static const Strings names{"claude-code", "codex", "opencode", "open-webui", "aider"};
  return names;
}

Result<ClientSetup> set_up_client(const std::string& client, const Connection& connection) {
  const Strings& names = client_names();
  const auto found = std::ranges::find(names, client);
  if (found != names.end()) return kSetups.at(found - names.begin())(connection);
  return bad_input(fmt::format("sparkd knows no client `{:.80}`{}", client, did_you_mean(client, names)),
                   fmt::format("name one of {}; for any other, `sparkd gateway` shows the address", join(names, ", ")));
}

}  // namespace sparkd::core
