#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/recipe/reader.h"
#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// A parsed recipe, and the parser's entry point. Pure; any thread.
namespace sparkd::core {

// Values keyed by name. A null value takes away what a lower layer set.
using Members = std::map<std::string, Value>;

// One entry of `overrides`.
struct Override {
  Value when;
  Members defaults;
  Members env;
  std::string image;
};

struct Hook {
  v1::Step step;  // A script is still a template, and a copy has no digest yet.
  Value copied;   // The source path of a copy.
};

// sparkrun's folder for compile caches, which a recipe can name as {launch.runtime_cache_dir}.
struct RuntimeCache {
  bool asked = false;
  bool enabled = true;
  std::string folder = "~/.cache/sparkrun/runtime-cache";
  bool by_model = true;
  bool by_image = false;
};

// A recipe of either dialect: version 1 is spark-vllm-docker's, and version 2 is sparkrun's.
struct Recipe {
  std::string source;
  bool version_one = false;
  Value runtime;
  Value command;  // The command is a template.
  Members defaults;
  Members env;
  std::vector<Override> overrides;

  Value model;
  Value model_revision;
  Value projector;
  std::string model_folder;            // A folder to use in place of the model's cache entry.
  std::vector<v1::Model> more_models;  // The models' names are templates.
  bool fetches_models = true;

  uint32_t min_nodes = 1;
  std::optional<uint32_t> max_nodes;
  Strings pinned_nodes;

  v1::Sandbox sandbox;
  std::vector<v1::Setting> node_images;
  Strings build_arguments;
  std::string build_branch;
  bool pull_as_named = false;
  RuntimeCache runtime_cache;
  std::string command_prefix;
  Strings prelude;

  std::vector<Value> mods;
  std::vector<Hook> before;
  std::vector<Hook> after;
  std::vector<Hook> on_client;
  bool stop_after_hooks = false;
  v1::Readiness readiness;
  v1::Supervision supervision;
  v1::Serving serving;
  uint32_t replicas = 1;
  bool gateway_only = false;
  bool job = false;

  Strings warnings;
  KeyLog keys;
};

// Parses a recipe with its includes, and applies the bundle's `-o` options that belong to `executor_config` or
// `sparkd`.
Result<Recipe> parse_recipe(const v1::Bundle& bundle);

// Returns whether parse_recipe has applied the option.
bool is_section_option(const Recipe& recipe, const std::string& key);

}  // namespace sparkd::core
