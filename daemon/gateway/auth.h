#pragma once

#include "core/gateway/routes.h"
#include "platform/http_parser.h"

// Authenticates the gateway's clients. Pure; any thread.
namespace sparkd::daemon {

// Returns the name of the request's API key. With no key stored, a program on this machine needs none.
Result<std::string> authenticate(const platform::HttpHead& request, bool from_loopback, const core::Routes& routes);

// Returns the keys in the request: a bearer token, an x-api-key header, or both.
core::Strings keys_in(const platform::HttpHead& request);

}  // namespace sparkd::daemon
