#pragma once

#include <string>

#include "platform/process.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::agent {

// The user whose models and caches this node uses, and as whom local ranks run. Any thread may read it.
struct Owner {
  platform::Account account;
  Path model_cache;

  // Resolves a leading ~/.
  Path on_node(const std::string& path) const {
    return path.starts_with("~/") ? account.home / path.substr(2) : Path(path);
  }
  Path model_cache_for(const v1::Sandbox& sandbox) const {
    return sandbox.model_cache().empty() ? model_cache : on_node(sandbox.model_cache());
  }
};

// Finds `user` if it is given, else whoever ran sudo, else the agent's own user. $HF_HOME names the model cache.
Result<Owner> find_owner(const std::string& user);

}  // namespace sparkd::agent
