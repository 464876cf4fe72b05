#include "core/plan/probe.h"

#include "core/engine/registry.h"
#include "core/health/tool_call.h"
#include "core/model/health_limits.h"
#include "core/plan/variables.h"
#include "core/recipe/json.h"

namespace sparkd::core {
namespace {

// Returns the key as the engine will see it: the flag beats the variable, and the flag may name a variable.
std::string api_key(const Engine& engine, const v1::Launch& launch, const Command& command) {
  const std::optional<Word> flag = command.value(engine.flag_for("api_key"));
  if (flag && flag->literal) return flag->value;
  for (const v1::Variable& given : launch.env()) {
    if (flag ? flag->value.starts_with('$') && variables_in(flag->value) == Strings{given.name()}
             : given.name() == engine.traits.api_key_variable) {
      return given.value();
    }
  }
  return {};
}

// A `generic` recipe may run any engine.
void add_progress_series(const Engine& engine, v1::Probe& probe) {
  using enum Measure;
  for (const Engine* known : all_engines()) {
    for (const SeriesRule& rule : known->traits.series) {
      if ((known != &engine && !engine.traits.series.empty()) ||
          !has(std::array{kPromptTokens, kGenerationTokens, kDecodeSteps, kKvUsage}, rule.measure))
        continue;
      for (const std::string& name : split(join(rule.sources, "+"), '+')) probe.add_progress_series(name);
    }
  }
}

void add_facts(const Engine& engine, const Command& command, v1::Probe& probe) {
  for (const FactRule& rule : engine.traits.facts) {
    v1::Probe::Request& fact = *probe.add_facts();
    fact.set_path(rule.path);
    fact.set_body(rule.body);
    fact.set_expect(rule.pointer);
    fact.set_capability(rule.capability);
  }
  if (command.has(engine.flag_for("tool_call_parser"))) probe.add_capabilities("tools");
  if (command.has(engine.flag_for("reasoning_parser"))) probe.add_capabilities("thinking");
}

}  // namespace

std::string url_of(const std::string& host, uint32_t port) {
  return fmt::format("http://{}:{}", contains(host, ":") ? "[" + host + "]" : host, port);
}

v1::Probe readiness_probe(const Engine& engine, const v1::Launch& launch, const Command& command) {
  const v1::Readiness& readiness = launch.readiness();
  v1::Probe probe;
  probe.set_base_url(url_of(launch.host().empty() ? "127.0.0.1" : launch.host(), launch.port()));
  probe.set_bearer_token(api_key(engine, launch, command));
  probe.set_models_path("/v1/models");
  probe.set_metrics_path(engine.traits.metrics_path);
  probe.set_model(launch.model());
  // An SGLang that has released its memory is spared our prompts too.
  probe.set_keeps_last_prompt(engine.traits.keeps_last_prompt || command.has({"--enable-memory-saver"}));
  *probe.mutable_deadlines() = readiness.deadlines();
  probe.set_interval_ms(static_cast<uint32_t>(HealthLimits(launch.supervision()).probe_interval.count()));
  add_progress_series(engine, probe);
  add_facts(engine, command, probe);

  const std::string prompt = json_text(text_value(readiness.prompt().empty() ? "Hello" : readiness.prompt()));
  const auto add = [&](bool wanted, const char* path, const char* body, const char* expect,
                       const char* capability = "completion") {
    if (!wanted) return;
    v1::Probe::Request& request = *probe.add_requests();
    request.set_path(path);
    request.set_body(replace_all(body, "PROMPT", prompt));
    request.set_expect(expect);
    request.set_capability(capability);
  };
  constexpr const char* kChat = R"({"messages":[{"role":"user","content":PROMPT}],"max_tokens":1})";
  const v1::Readiness::Style style = readiness.style();
  const bool any = style == v1::Readiness::ANY;
  add(any, "/v1/completions", R"({"prompt":PROMPT,"max_tokens":1})", "/choices/0");
  add(any || style == v1::Readiness::CHAT, "/v1/chat/completions", kChat, "/choices/0");
  add(any, "/v1/embeddings", R"({"input":PROMPT})", "/data/0/embedding", "embedding");
  add(any, "/v1/rerank", R"({"query":PROMPT,"documents":["Hello"]})", "/results/0", "rerank");
  add(any, "/classify", R"({"input":PROMPT})", "/data/0", "classification");
  add(style == v1::Readiness::RESPONSES, "/v1/responses", R"({"input":PROMPT,"max_output_tokens":16})", "/output");
  add(style == v1::Readiness::MESSAGES, "/v1/messages", kChat, "/content");
  add(any, "/pooling", R"({"input":PROMPT})", "/data/0", "pooling");
  add(any, "/v1/audio/transcriptions", R"({"max_completion_tokens":1})", "/text", "transcription");
  if (any) probe.mutable_requests()->rbegin()->set_audio(true);
  if (readiness.tool_call() && style != v1::Readiness::NO_INFERENCE)
    probe.set_tool_request(tool_call_request(!contains(lower(launch.command()), "mistral")));
  if (command.has(engine.flag_for("enable_sleep_mode"))) {
    probe.mutable_asleep()->set_path("/is_sleeping");
    probe.mutable_asleep()->set_expect("/is_sleeping");
  }
  return probe;
}

}  // namespace sparkd::core
