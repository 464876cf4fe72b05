#pragma once

#include "core/paste/container.h"

// Finds the containers that a shell script would start. Nothing is run. Pure; any thread.
namespace sparkd::core {

// Returns whether the text may hold a `docker run`. This is quick.
bool mentions_docker_run(std::string_view text);

// The script is read as if it were called with no arguments. In a recipe's command, which is a template, {name} stays.
// The listing has no entries if the script starts no container.
Result<Listing> read_script(const std::string& text, const std::string& source, const Surroundings& around,
                            bool is_template = false);

}  // namespace sparkd::core
