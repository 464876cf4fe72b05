#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "core/text/url.h"
#include "platform/result.h"

// The routing snapshot, which is all that the gateway knows of the cluster. A snapshot is replaced whole and never
// changed. Pure; any thread.
namespace sparkd::core {

struct Backend {
  std::string id;
  std::string attempt;  // Empty for an external server.
  Url url;
  std::string api_key;
  Strings models;               // The backend's names for its models. The first is the default.
  bool node_offline = false;    // The engine may still answer while its node is offline.
  std::string low_memory_node;  // The name of one of its nodes whose memory is falling near the floor.

  bool operator==(const Backend&) const = default;
};

// A deployment with all its replicas, or an external server.
struct Route {
  // The states are ordered from best to worst.
  enum class State : unsigned char { kReady, kStarting, kAsleep, kDown };

  State state = State::kDown;
  std::vector<Backend> backends;
  std::string reason;  // The reason why there is no backend.
  std::chrono::seconds wait_timeout{};

  bool operator==(const Route&) const = default;
};
const char* name_of(Route::State state);

// A name that a request's `model` may have.
struct NamedModel {
  std::string kind;
  std::string route;
  std::string engine_name;  // The name that is sent to the engine, if the backend has it.
  std::string defaults;
  std::string forced;
  // Set for a model's own name, which only that model's backends may answer. The value is the best state among them.
  std::optional<Route::State> exactly;

  bool suits(const Backend& backend) const { return !exactly || has(backend.models, engine_name); }
  Route::State state(const Route& of) const { return exactly.value_or(of.state); }

  bool operator==(const NamedModel&) const = default;
};

struct Routes {
  std::map<std::string, Route> routes;
  std::map<std::string, NamedModel> models;
  std::map<std::string, std::string> keys;  // Maps each API key's hash to its name.

  bool operator==(const Routes&) const = default;
};

// Returns the reply to /v1/models, or to /v1/models/NAME, in a shape that suits OpenAI and Anthropic clients. The list
// leaves out models that no request would start.
Result<std::string> model_list(const Routes& routes, const std::string& name);
Error unknown_model(const Routes& routes, const std::string& name);

}  // namespace sparkd::core
