#pragma once

#include "core/paste/container.h"
#include "core/recipe/value.h"

// Reads the services of a Compose file. Pure; any thread.
namespace sparkd::core {

bool is_compose_file(const Value& root);
// Returns whether `docker compose` finds a file of this name by itself.
bool is_usual_compose_name(const std::string& path);

// `root` is in Go's dialect. A fault in one service is kept in its entry, since another may be the one that is wanted.
Result<Listing> read_compose(const Value& root, const Surroundings& around);

}  // namespace sparkd::core
