#pragma once

#include "core/gateway/api.h"
#include "core/gateway/request_body.h"
#include "core/gateway/routes.h"
#include "platform/http_parser.h"

// Reads and filters the headers that the gateway forwards: hop-by-hop headers and the client's credentials stay behind.
// Pure; any thread.
namespace sparkd::daemon {

// Returns the head of the request to the engine. A client that was let in without a key is not lent the deployment's
// key, and has to send that itself.
std::string head_for_engine(const platform::HttpHead& request, const core::Operation& operation, std::string_view path,
                            const core::Backend& backend, bool is_anonymous, size_t body_bytes);

// The owner alone says which web pages may read a reply, so the engine's CORS headers stay behind too.
platform::HttpFields fields_for_client(const platform::HttpHead& reply);

// Returns the conversation that a header names, or else the one that the body shows.
core::Conversation conversation_of(const platform::HttpHead& request, core::RequestBody& body);

}  // namespace sparkd::daemon
