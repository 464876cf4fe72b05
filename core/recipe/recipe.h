#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/recipe/value.h"
#include "core/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// A recipe of either dialect: version 1 is spark-vllm-docker's, and version 2 is sparkrun's.
struct Recipe {
  std::string source;
  bool version_one = false;
  std::string runtime;
  std::string model;
  std::string command;  // A template.
  int command_line = 0;
  std::map<std::string, Value> defaults;
  std::map<std::string, std::string> env;
  Strings mods;
  uint32_t min_nodes = 1;
  std::optional<uint32_t> max_nodes;
  v1::Sandbox sandbox;
  Strings warnings;
};

// `source` names the file in errors and warnings.
Result<Recipe> parse_recipe(std::string_view bytes, const std::string& source);

}  // namespace sparkd::core
