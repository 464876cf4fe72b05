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
  std::string replica;          // The name that the owner knows it by.
  uint64_t context_tokens = 0;  // 0 is unknown.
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

// Begins the name of the route of an alias that leads to no deployment. No deployment's name has a blank.
inline constexpr const char* kOwnRoute = "alias ";

// What a client may want to know of a model.
struct ModelCard {
  uint64_t context_tokens = 0;  // 0 is unknown.
  Strings capabilities;
  bool wants_key = false;  // Its engine has a key of its own.

  bool operator==(const ModelCard&) const = default;
};

// A name that a request's `model` may have.
struct NamedModel {
  std::string kind;
  std::string route;
  std::string engine_name;  // The name that is sent to the engine, if the backend has it.
  std::string defaults;
  std::string forced;
  // Set for a model's own name, which only that model's backends may answer. The value is the best state among them.
  std::optional<Route::State> exactly;
  ModelCard card;

  bool suits(const Backend& backend) const { return !exactly || has(backend.models, engine_name); }
  Route::State state(const Route& of) const { return exactly.value_or(of.state); }

  bool operator==(const NamedModel&) const = default;
};
using NamedModels = std::map<std::string, NamedModel>;

// These two stand in for a key's name. No real key can have either name.
inline constexpr const char* kNoKey = "(none)";
inline constexpr const char* kChatKey = "(chat)";

// Who sends a request, and what they may do.
struct Key {
  std::string name = kNoKey;
  std::string hash;             // Empty for the two stand-ins.
  int priority = 0;             // Higher is served first.
  uint32_t max_concurrent = 0;  // 0 is no limit.
  Strings models;               // Names or patterns of models and deployments. With none, all are allowed.

  bool allows(const NamedModels::value_type& model) const;

  bool operator==(const Key&) const = default;
};

struct Routes {
  std::map<std::string, Route> routes;
  NamedModels models;
  std::map<std::string, Key> keys;  // Keyed by hash.
  Strings cors_origins;

  bool operator==(const Routes&) const = default;
};

// In a pattern, * stands for any text.
bool is_pattern(std::string_view name);
bool matches(std::string_view pattern, std::string_view name);

// Looks for the name itself, then for the name with a tag, and then for the longest pattern. Returns null for none.
const NamedModels::value_type* find_model(const NamedModels& models, const std::string& name);

// Returns the reply to /v1/models, or to /v1/models/NAME, in a shape that suits OpenAI and Anthropic clients. The list
// leaves out patterns, and the models that no request of this key would start.
Result<std::string> model_list(const Routes& routes, const Key& key, const std::string& name);
Error unknown_model(const Routes& routes, const Key& key, const std::string& name);

}  // namespace sparkd::core
