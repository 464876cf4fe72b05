#pragma once

#include "sparkd/v1/model.pb.h"

// Compares container images across nodes. Pure; any thread.
namespace sparkd::core {

// One pull can give two identities, where a node's Docker cannot describe what it has pulled.
inline bool is_same_image(const v1::ImagePin& a, const v1::ImagePin& b) {
  return a.identity() == b.identity() || (!a.digest().empty() && a.digest() == b.digest());
}

}  // namespace sparkd::core
