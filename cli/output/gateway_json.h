#pragma once

#include <optional>
#include <string>

#include "sparkd/v1/gateway.pb.h"

// What --json prints for the gateway's verbs. As in json.h, add to these fields and never rename one. Main thread only.
namespace sparkd::cli {

void print_json(const v1::GatewayStatus& status);
void print_json(const v1::ApiKey& key);
void print_json(const v1::UsageRows& usage);
// Prints one line.
void print_json(const v1::RequestEntry& request);

std::string priority_name(const v1::ApiKey& key);
// The speed after the first token. For a reply that is not streamed, it includes the time for the prompt.
std::optional<double> tokens_per_second(const v1::RequestEntry& request);

}  // namespace sparkd::cli
