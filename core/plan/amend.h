#pragma once

#include "core/engine/options.h"
#include "sparkd/v1/model.pb.h"

// Changes the options that a deployment was run with. `known` are its engine's flags, by which the spellings of one
// setting are told to be the same. Pure; any thread.
namespace sparkd::core {

// The one name for a key of -o and for each spelling of its flag.
std::string setting_of(const std::string& text, const Options& known);

// Adds the given options. Each takes the place of what was said before about the same setting, in whatever form.
void amend(v1::RunOptions& options, const v1::RunOptions& given, const Options& known);

// Takes a setting back, so that the recipe decides again. `name` is a key of -o, a variable, an engine's flag, a
// mount's target, or an option of `run`; dashes before it do not matter. Returns false if there was no such setting.
bool take_back(v1::RunOptions& options, const std::string& name, const Options& known);

// The names that take_back() would accept, one for each setting.
Strings settings_in(const v1::RunOptions& options);

}  // namespace sparkd::core
