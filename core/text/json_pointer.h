#pragma once

// Looks up a value in JSON that another program has sent. Pure; any thread.
namespace sparkd::core {

// Returns the value at the pointer, or null if there is none. Both of nlohmann's JSON types work.
template <typename Json>
Json value_at(const Json& json, const char* pointer) {
  const typename Json::json_pointer place(pointer);
  return json.contains(place) ? json[place] : Json();
}

}  // namespace sparkd::core
