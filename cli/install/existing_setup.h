#pragma once

#include "core/text/text.h"
#include "platform/process.h"

// Detects what a user had before sparkd: a model cache, sparkrun or spark-vllm-docker. Main thread only.
namespace sparkd::cli {

struct ExistingSetup {
  Path model_cache;
  core::Strings hosts;  // The cluster's machines, as ssh takes them.
  core::Strings notes;  // What was found, and what to do with it.
};

// `login_cache` is $HF_HOME as the user's own shell has it.
ExistingSetup detect_setup(const Path& home, const std::string& login_cache);

// Reads a variable from the user's login shell, since sudo passes none on. An unset variable gives "".
std::string login_variable(const platform::Account& user, const std::string& name);

}  // namespace sparkd::cli
