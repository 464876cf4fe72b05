#pragma once

namespace sparkd::core {

// For either of nlohmann's types. Null where the other side has sent nothing there.
template <typename Json>
Json value_at(const Json& json, const char* pointer) {
  const typename Json::json_pointer place(pointer);
  return json.contains(place) ? json[place] : Json();
}

}  // namespace sparkd::core
