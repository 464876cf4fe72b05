#pragma once

#include <optional>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

// What --json prints for the gateway and `apply`. As in json.h, add to these fields and never rename one. Main thread
// only.
namespace sparkd::cli {

// What `apply` does, or would do, to one deployment or alias.
struct ApplyItem {
  std::string kind;
  std::string name;
  std::string action;
  core::Strings changes;
  std::optional<Error> failure;
};

void print_json(const v1::GatewayStatus& status);
void print_json(const v1::ApiKey& key);
void print_json(const std::vector<ApplyItem>& differences, bool applied);

}  // namespace sparkd::cli
