#pragma once

#include "core/paste/container.h"
#include "sparkd/v1/model.pb.h"

// Writes a container as a recipe. Pure; any thread.
namespace sparkd::core {

struct WrittenRecipe {
  std::string text;
  std::string model;  // Empty if the command names none.
  Notes notes;
  Strings secrets;  // The values in `text` that are not to be shown.
};

// The result is to be laid over the recipes of `base`, if the container comes from their command.
Result<WrittenRecipe> write_recipe(Container container, const v1::Bundle& base);

}  // namespace sparkd::core
