#include "core/gateway/routes.h"

#include <array>

#include "core/report/json.h"

namespace sparkd::core {
namespace {

// Clients look for the context under the names of vLLM, of OpenRouter and of Anthropic.
Json model_json(const std::string& name, const NamedModel& model, Route::State state) {
  const Json context = or_null(model.card.context_tokens > 0, model.card.context_tokens);
  return {{"id", name},
          {"object", "model"},
          {"type", "model"},
          {"display_name", name},
          {"created", 0},
          {"created_at", "1970-01-01T00:00:00Z"},
          {"owned_by", "sparkd"},
          {"state", name_of(state)},
          {"max_model_len", context},
          {"context_length", context},
          {"max_input_tokens", context},
          {"capabilities", model.card.capabilities}};
}

// Ollama takes NAME for NAME:latest. Any other tag may be left out if the name has no second one.
const NamedModels::value_type* find_tagged(const NamedModels& models, const std::string& name) {
  if (const auto latest = models.find(name + ":latest"); latest != models.end()) return &*latest;
  const auto first = models.lower_bound(name + ":");
  const bool is_alone = std::distance(first, models.lower_bound(name + ";")) == 1;
  return is_alone && !is_pattern(first->first) ? &*first : nullptr;
}

}  // namespace

const char* name_of(Route::State state) {
  return std::array{"ready", "starting", "asleep", "down"}.at(static_cast<size_t>(state));
}

bool is_pattern(std::string_view name) {
  return contains(name, "*");
}

bool matches(std::string_view pattern, std::string_view name) {
  if (!is_pattern(pattern)) return pattern == name;
  const Strings parts = split(pattern, '*');
  if (!name.starts_with(parts.front())) return false;
  name.remove_prefix(parts.front().size());
  for (size_t at = 1; at + 1 < parts.size(); ++at) {
    const size_t found = name.find(parts[at]);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + parts[at].size());
  }
  return name.ends_with(parts.back());
}

// A listed name also counts for the entry that it leads to, but for the default model, to which any typo leads.
bool Key::allows(const NamedModels::value_type& model) const {
  const std::string& entry = model.first;
  const std::string& deployment = model.second.route;
  return models.empty() || std::ranges::any_of(models, [&](const std::string& it) {
           return matches(it, entry) || (!deployment.starts_with(kOwnRoute) && matches(it, deployment)) ||
                  entry.starts_with(it + ":") || (entry != "*" && matches(entry, it));
         });
}

const NamedModels::value_type* find_model(const NamedModels& models, const std::string& name) {
  if (const auto exact = models.find(name); exact != models.end()) return &*exact;
  const NamedModels::value_type* best = find_tagged(models, name);
  if (best != nullptr) return best;
  for (const auto& it : models) {
    if ((best == nullptr || it.first.size() > best->first.size()) && matches(it.first, name)) best = &it;
  }
  return best;
}

Error unknown_model(const Routes& routes, const Key& key, const std::string& name) {
  Strings names;
  for (const auto& it : routes.models) {
    if (key.allows(it)) names.push_back(it.first);
  }
  const std::string shown = name.substr(0, 256);
  const std::string meant = nearest(shown, names);
  const std::string remedy = meant.empty() ? "/v1/models lists them" : fmt::format("did you mean `{}`?", meant);
  return bad_input(fmt::format("there is no model `{}`", printable(shown)), remedy).value();
}

Result<std::string> model_list(const Routes& routes, const Key& key, const std::string& name) {
  const auto state_of = [&](const NamedModel& it) { return it.state(routes.routes.at(it.route)); };
  if (!name.empty()) {
    const auto* found = find_model(routes.models, name);
    if (found == nullptr || !key.allows(*found)) return Failure(unknown_model(routes, key, name));
    return dump(model_json(name, found->second, state_of(found->second)), -1);
  }
  Json data = Json::array();
  for (const auto& it : routes.models) {
    if (state_of(it.second) != Route::State::kDown && !is_pattern(it.first) && key.allows(it))
      data.push_back(model_json(it.first, it.second, state_of(it.second)));
  }
  return dump({{"object", "list"},
               {"data", data},
               {"has_more", false},
               {"first_id", data.empty() ? Json() : data.front()["id"]},
               {"last_id", data.empty() ? Json() : data.back()["id"]}},
              -1);
}

}  // namespace sparkd::core
