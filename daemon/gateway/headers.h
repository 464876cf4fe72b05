#pragma once

#include "core/gateway/api.h"
#include "core/gateway/routes.h"
#include "platform/http_parser.h"

// Filters the headers that the gateway forwards: hop-by-hop headers and the client's credentials stay behind. Pure; any
// thread.
namespace sparkd::daemon {

// Returns the head of the request to the engine. A client that was let in without a key is not lent the deployment's
// key, and has to send that itself.
std::string head_for_engine(const platform::HttpHead& request, const core::Operation& operation,
                            const core::Backend& backend, bool is_anonymous, size_t body_bytes);

platform::HttpFields fields_for_client(const platform::HttpHead& reply);

}  // namespace sparkd::daemon
