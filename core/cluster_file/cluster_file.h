#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

// Parses the cluster file that `sparkd apply` reads. Pure; any thread.
namespace sparkd::core {

// The deployments and aliases that should exist.
struct ClusterFile {
  struct Deployment {
    std::string name;
    std::string place;
    std::map<std::string, Strings> parameters;  // The parameters of `sparkd run`, keyed by flag.
    Strings arguments;                          // The words that would follow `--`.
    std::string recipe_text;                    // Set if the recipe stands in the file itself.
  };
  std::vector<Deployment> deployments;
  std::vector<v1::Alias> aliases;
};

// An unknown key is an error.
Result<ClusterFile> parse_cluster_file(std::string_view bytes, const std::string& source);

}  // namespace sparkd::core
