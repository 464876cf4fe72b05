#include "core/gateway/routes.h"

#include <array>

#include "core/report/json.h"

namespace sparkd::core {
namespace {

Json model_json(const std::string& name, Route::State state) {
  return {{"id", name},           {"object", "model"},      {"type", "model"},
          {"display_name", name}, {"created", 0},           {"created_at", "1970-01-01T00:00:00Z"},
          {"owned_by", "sparkd"}, {"state", name_of(state)}};
}

}  // namespace

const char* name_of(Route::State state) {
  return std::array{"ready", "starting", "asleep", "down"}.at(static_cast<size_t>(state));
}

Error unknown_model(const Routes& routes, const std::string& name) {
  Strings names;
  for (const auto& [known, model] : routes.models) names.push_back(known);
  const std::string shown = name.substr(0, 256);
  const std::string meant = nearest(shown, names);
  const std::string remedy = meant.empty() ? "/v1/models lists them" : fmt::format("did you mean `{}`?", meant);
  return bad_input(fmt::format("there is no model `{}`", printable(shown)), remedy).value();
}

Result<std::string> model_list(const Routes& routes, const std::string& name) {
  const auto state_of = [&](const NamedModel& it) { return it.state(routes.routes.at(it.route)); };
  if (!name.empty() && !routes.models.contains(name)) return Failure(unknown_model(routes, name));
  if (!name.empty()) return dump(model_json(name, state_of(routes.models.at(name))), -1);
  Json data = Json::array();
  for (const auto& [known, model] : routes.models) {
    if (state_of(model) != Route::State::kDown) data.push_back(model_json(known, state_of(model)));
  }
  return dump({{"object", "list"},
               {"data", data},
               {"has_more", false},
               {"first_id", data.empty() ? Json() : data.front()["id"]},
               {"last_id", data.empty() ? Json() : data.back()["id"]}},
              -1);
}

}  // namespace sparkd::core
