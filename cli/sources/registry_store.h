#pragma once

#include <string>
#include <vector>

#include "cli/sources/registry.h"

// The user's registries: a list in $XDG_CONFIG_HOME/sparkd, and a clone of each repository in $XDG_CACHE_HOME/sparkd.
// Main thread only; a file lock orders the changes of several commands.
namespace sparkd::cli {

using Registries = std::vector<Registry>;

// The list's file and its text, and a clone's folder below the cache.
inline constexpr const char* kRegistriesFile = "registries.json";
std::string list_text(const Registries& list);
Path relative_clone(const std::string& url);

// Returns the registries that the user has added, then the bundled one.
Result<Registries> load_registries();

// Fetches the registry's clone if it is missing. A well-known registry is added on first use, untrusted.
Result<Registry> open_registry(const std::string& name);

// Clones the repository and adds the registries in it, or only `name` if that is one of them. Otherwise a `name` is
// given to the first. Adding one again renews it, and sets its trust anew.
Result<Registries> add_registries(const std::string& url, const std::string& name, bool trusted);

// Fetches the repository anew. A failure leaves the old clone.
Result<Registry> update_registry(const std::string& name);

Result<> remove_registry(const std::string& name);

}  // namespace sparkd::cli
