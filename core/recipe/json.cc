#include "core/recipe/json.h"

#include <nlohmann/json.hpp>

#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Returns a discarded value if the text is malformed or nested too deeply.
Json parse(const std::string& text) {
  bool too_deep = false;
  const auto within_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    too_deep = too_deep || static_cast<size_t>(depth) > kMaxYamlDepth;
    return !too_deep;
  };
  Json json = Json::parse(text, within_depth, false);
  return too_deep ? Json(Json::value_t::discarded) : json;
}

Json to_json(const Value& value) {
  if (value.is_null()) return nullptr;
  if (value.kind == Value::Kind::kBool) return value.truthy();
  if (Json number = parse(value.text); value.kind == Value::Kind::kNumber && number.is_number()) return number;
  if (value.is_scalar()) return value.text;
  Json json = value.kind == Value::Kind::kMap ? Json::object() : Json::array();
  for (const Value& item : value.items) (json.is_object() ? json[item.key] : json.emplace_back()) = to_json(item);
  return json;
}

}  // namespace

std::string json_text(const Value& value) {
  return dump(to_json(value));
}

Result<std::string> with_json_field(const std::string& object, const Strings& path, const std::string& value) {
  Json root = parse(object);
  Json* field = &root;
  for (const std::string& name : path) {
    if (path.size() > kMaxYamlDepth || name.empty() || !(field->is_object() || field->is_null())) {
      return bad_input(fmt::format("there is no map or JSON object to set `{}` in", name),
                       "set the whole value instead");
    }
    field = &(*field)[name];
  }
  *field = parse(value);
  if (field->is_discarded() && (value.starts_with('{') || value.starts_with('['))) {
    return bad_input("the value starts like JSON, but is not", "check its quotes and brackets");
  }
  if (field->is_discarded()) *field = to_json(option_value(value, ""));
  return dump(root);
}

}  // namespace sparkd::core
