#include "core/recipe/sections.h"

namespace sparkd::core {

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

}  // namespace sparkd::core
