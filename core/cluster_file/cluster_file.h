#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

namespace sparkd::core {

// The deployments and aliases that should exist.
struct ClusterFile {
  struct Deployment {
    std::string name;
    std::string place;
    std::map<std::string, Strings> parameters;  // Those of `sparkd run`.
    Strings arguments;                          // What would follow its `--`.
  };
  std::vector<Deployment> deployments;
  std::vector<v1::Alias> aliases;
};

// An unknown key is an error.
Result<ClusterFile> parse_cluster_file(std::string_view bytes, const std::string& source);

}  // namespace sparkd::core
