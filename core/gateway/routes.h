#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include <optional>
#include "core/text/text.h"
#include "core/text/url.h"
#include "platform/result.h"

// All that the gateway knows of the cluster. It is replaced whole, and never changed.
namespace sparkd::core {

struct Backend {
  std::string id;
  std::string attempt;  // Empty for a server outside.
  Url url;
  std::string api_key;
  Strings models;               // What it calls them. The first is the usual one.
  bool node_offline = false;    // Its node is offline, which need not keep it from answering.
  std::string low_memory_node;  // One of its nodes whose memory is falling, near its floor.

  bool operator==(const Backend&) const = default;
};

// A deployment with all its replicas, or a server outside.
struct Route {
  // From best to worst.
  enum class State : unsigned char { kReady, kStarting, kAsleep, kDown };

  State state = State::kDown;
  std::vector<Backend> backends;
  std::string reason;  // Why it has none.
  std::chrono::seconds wait_timeout{};

  bool operator==(const Route&) const = default;
};
const char* name_of(Route::State state);

// What a request's `model` may name.
struct NamedModel {
  std::string kind;
  std::string route;
  std::string engine_name;  // Taken if the backend has it.
  std::string defaults;
  std::string forced;
  // Set for a model's own name, which no backend of another model may answer: how near one of its own is to that.
  std::optional<Route::State> exactly;

  bool suits(const Backend& backend) const { return !exactly || has(backend.models, engine_name); }
  Route::State state(const Route& of) const { return exactly.value_or(of.state); }

  bool operator==(const NamedModel&) const = default;
};

struct Routes {
  std::map<std::string, Route> routes;
  std::map<std::string, NamedModel> models;
  std::map<std::string, std::string> keys;  // Their names, by their hashes.

  bool operator==(const Routes&) const = default;
};

// The reply to /v1/models, or with a name to /v1/models/NAME, in a shape that suits both kinds of client. It leaves out
// those that no request would bring up.
Result<std::string> model_list(const Routes& routes, const std::string& name);
Error unknown_model(const Routes& routes, const std::string& name);

}  // namespace sparkd::core
