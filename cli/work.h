#pragma once

#include "cli/connection/client.h"
#include "cli/verb.h"

// Following work that the nodes do while the client waits.
namespace sparkd::cli {

// Shows progress and warnings, and returns how it has ended. It waits for a lost controller, and carries on.
Result<v1::Work> see_pull_through(const Client& client, const v1::PullRequest& request);
Result<v1::Work> see_stock_taken(const Client& client, const v1::StockRequest& request);

// The last node's failure. Any others that differ from it are printed.
Result<> check_nodes(const v1::Work& work);

// From --node, which may be repeated or hold commas.
void add_named_nodes(const Arguments& arguments, google::protobuf::RepeatedPtrField<std::string>& nodes);

}  // namespace sparkd::cli
