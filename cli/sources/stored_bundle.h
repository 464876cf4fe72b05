#pragma once

#include "cli/sources/bundle.h"

// Makes a deployment's next bundle from the request that the controller has stored. Main thread only.
namespace sparkd::cli {

// Takes back the settings named in `unset`, and then applies the given options and mods. Only those mods are read.
Result<LoadedBundle> change_bundle(const v1::RunRequest& stored, const BundleSpec& given, const core::Strings& unset);

// Reads the recipe and the mods again, from registries that are fetched anew, and keeps the options. `recipe` takes the
// place of where the recipe came from, unless it is empty.
Result<LoadedBundle> reload_bundle(const v1::RunRequest& stored, const std::string& recipe);

}  // namespace sparkd::cli
