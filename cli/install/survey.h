#pragma once

#include "core/text/text.h"
#include "platform/process.h"

// What a user had before sparkd.
namespace sparkd::cli {

struct Survey {
  Path model_cache;
  core::Strings hosts;  // Of their cluster, as ssh takes them.
  core::Strings notes;  // What was found, and what to do with it.
};

// `login_cache` is $HF_HOME as their own shell has it.
Survey survey(const Path& home, const std::string& login_cache);

// Asks the user's shell, since sudo passes no variables on. Empty if it is unset.
std::string login_variable(const platform::Account& user, const std::string& name);

}  // namespace sparkd::cli
