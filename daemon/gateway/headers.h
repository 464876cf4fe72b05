#pragma once

#include "core/gateway/api.h"
#include "core/gateway/routes.h"
#include "platform/http_parser.h"

// The heads that the gateway sends on. What concerns one connection, or holds a client's key, is left out of them.
namespace sparkd::daemon {

// A client that was let in without a key does not get past a deployment's own: it has to send that.
std::string head_for_engine(const platform::HttpHead& request, const core::Operation& operation,
                            const core::Backend& backend, bool is_anonymous, size_t body_bytes);

// As lines, each with its line break.
std::string fields_for_client(const platform::HttpHead& reply);

}  // namespace sparkd::daemon
