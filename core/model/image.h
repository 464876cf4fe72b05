#pragma once

#include <algorithm>
#include <string>

#include "sparkd/v1/model.pb.h"

// Compares container images across nodes, and finds the default ones. Pure; any thread.
namespace sparkd::core {

// One pull can give two identities, where a node's Docker cannot describe what it has pulled.
inline bool is_same_image(const v1::ImagePin& a, const v1::ImagePin& b) {
  return a.identity() == b.identity() || (!a.digest().empty() && a.digest() == b.digest());
}

// Returns the value of a setting such as vllm_image, which is empty while it is unset.
inline std::string default_image(const v1::ClusterSettings& settings, const std::string& setting) {
  const auto found = std::ranges::find(settings.images(), setting, &v1::Setting::key);
  return found != settings.images().end() ? found->value() : "";
}

}  // namespace sparkd::core
