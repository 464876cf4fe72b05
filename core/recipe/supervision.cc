#include "core/guard/rule.h"
#include "core/recipe/sections.h"

namespace sparkd::core {
namespace {

Result<std::optional<uint32_t>> number_in(Reader& section, const std::string& key, int64_t lowest, int64_t highest,
                                          int64_t example) {
  const std::optional<std::string> text = TRY(section.text(key));
  if (!text) return std::nullopt;
  const int64_t number = to_integer(*text).value_or(-1);
  if (number >= lowest && number <= highest) return static_cast<uint32_t>(number);
  return Reader::wrong(*section.value(key), fmt::format("a whole number from {} to {}", lowest, highest),
                       fmt::format("{}: {}", key, example));
}

constexpr int64_t kDay = 86400;

Result<> read_serving(Reader& section, Recipe& recipe) {
  constexpr int64_t kMaxReplicas = 64;
  v1::Serving& serving = recipe.serving;
  serving.set_on_demand(TRY(section.flag("on_demand")).value_or(false));
  serving.set_idle_timeout_s(TRY(number_in(section, "idle_timeout_s", 0, 365 * kDay, 1800)).value_or(0));
  if (const auto limit = TRY(number_in(section, "wait_timeout_s", 0, kDay, 600))) serving.set_wait_timeout_s(*limit);
  if (const auto limit = TRY(number_in(section, "drain_timeout_s", 0, kDay, 60))) serving.set_drain_timeout_s(*limit);
  recipe.replicas = TRY(number_in(section, "replicas", 1, kMaxReplicas, 2)).value_or(1);
  const std::map<std::string, v1::Serving::Expose> kinds{{"", v1::Serving::USUAL},
                                                         {"cluster", v1::Serving::CLUSTER},
                                                         {"gateway", v1::Serving::CLUSTER},
                                                         {"lan", v1::Serving::LAN},
                                                         {"recipe", v1::Serving::LAN}};
  const std::string expose = lower(TRY(section.text("expose")).value_or(""));
  if (!kinds.contains(expose)) return Reader::wrong(*section.value("expose"), "cluster, lan or gateway", "expose: lan");
  serving.set_expose(kinds.at(expose));
  recipe.gateway_only = expose == "gateway";
  return {};
}

}  // namespace

Result<> read_readiness(Reader& top, Recipe& recipe) {
  const std::map<std::string, v1::Readiness::Style> styles{{"auto", v1::Readiness::ANY},
                                                           {"openai-chat-stream-v1", v1::Readiness::CHAT},
                                                           {"openai-responses-stream-v1", v1::Readiness::RESPONSES},
                                                           {"anthropic-messages-stream-v1", v1::Readiness::MESSAGES}};
  Reader section = TRY(top.map("readiness"));
  const auto style = styles.find(lower(TRY(section.text("inference_style")).value_or("auto")));
  if (style == styles.end()) {
    return Reader::wrong(*section.value("inference_style"),
                         "auto, openai-chat-stream-v1, openai-responses-stream-v1 or anthropic-messages-stream-v1",
                         "inference_style: auto");
  }
  v1::Readiness& readiness = recipe.readiness;
  readiness.set_style(TRY(section.flag("inference")).value_or(true) ? style->second : v1::Readiness::NO_INFERENCE);
  readiness.set_prompt(TRY(section.text("inference_prompt")).value_or(""));
  v1::Deadlines& deadlines = *readiness.mutable_deadlines();
  deadlines.set_listening_s(TRY(section.seconds("port_timeout_s")).value_or(0));
  deadlines.set_listing_s(TRY(section.seconds("health_timeout_s")).value_or(0));
  deadlines.set_inference_s(TRY(section.seconds("inference_timeout_s")).value_or(0));
  return section.finish();
}

Result<> read_supervision(Reader& top, Recipe& recipe) {
  Reader section = TRY(top.map("sparkd"));
  v1::Supervision& supervision = recipe.supervision;
  if (const auto most = TRY(number_in(section, "max_restarts", 0, 100, 5))) supervision.set_max_restarts(*most);
  supervision.set_hang_timeout_s(TRY(number_in(section, "hang_timeout_s", 5, kDay, 600)).value_or(0));
  supervision.set_probe_interval_s(TRY(number_in(section, "probe_interval_s", 1, kDay, 60)).value_or(0));
  const std::string on_hang = lower(TRY(section.text("on_hang")).value_or("restart"));
  if (on_hang != "restart" && on_hang != "warn")
    return Reader::wrong(*section.value("on_hang"), "restart or warn", "on_hang: warn");
  supervision.set_only_warn(on_hang == "warn");
  supervision.set_no_nccl_probe(!TRY(section.flag("nccl_probe")).value_or(true));
  if (const std::optional<bool> fast = TRY(section.flag("fast_start"))) supervision.set_fast_start(*fast);
  if (const auto floor = TRY(section.text("memory_floor")))
    supervision.set_memory_floor_bytes(TRY(at(section.value("memory_floor")->place(), parse_floor(*floor))));
  recipe.readiness.set_tool_call(TRY(section.flag("tool_check")).value_or(false));
  recipe.job = TRY(section.flag("job")).value_or(false);
  TRY(read_serving(section, recipe));
  return section.finish();
}

}  // namespace sparkd::core
