#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/connection/client.h"
#include "cli/verb.h"
#include "core/experiments/orders.h"

// The parameters that say what to measure.
namespace sparkd::cli {

std::vector<Parameter> measure_parameters();
// Those of them that are about the user's own prompts.
std::vector<Parameter> prompt_parameters();

// What they come to, with the files that they name.
class Orders {
 public:
  static Result<Orders> read(const Arguments& arguments);
  // Only the user's prompts, whatever else is given.
  static Result<Orders> read_prompts(const Arguments& arguments);
  // `block` is the recipe's `benchmark`, or null.
  Result<> add_points(const core::Value* block, v1::Variant& variant);
  Result<> upload(const Client& client) const;

 private:
  v1::Blob keep(const std::string& name, std::string content);

  std::optional<core::BenchRequest> wish_;
  std::optional<v1::Blob> book_;
  std::optional<v1::Point::Order> prompts_;
  std::vector<std::string> files_;
  core::Strings warned_;
};

}  // namespace sparkd::cli
