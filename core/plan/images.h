#pragma once

#include "core/recipe/recipe.h"

// Validates image names, and finds where an image with a local name comes from. Pure; any thread.
namespace sparkd::core {

Result<> check_image_name(const std::string& image);

// Tells whether these arguments of build-and-copy.sh ask for more than the stock image.
bool needs_a_build(const Strings& arguments);

// spark-vllm-docker and sparkrun give their images names that no registry has. Notes in the sandbox where such an image
// comes from, or how to build it. Returns the arguments for the script that makes it.
Strings trace_image(const Recipe& recipe, v1::Sandbox& sandbox);

}  // namespace sparkd::core
