#pragma once

#include "core/text/text.h"
#include "sparkd/v1/gateway.pb.h"

// Writes a cluster file, for `sparkd export --all`. Pure; any thread.
namespace sparkd::cli {

struct ExportedDeployment {
  std::string name;
  std::string recipe;
  core::Strings nodes;  // Those that it was told to use.
};

std::string cluster_text(const std::vector<ExportedDeployment>& deployments, const std::vector<v1::Alias>& aliases);

}  // namespace sparkd::cli
