#pragma once

#include <memory>

#include "core/gateway/routes.h"
#include "platform/http_parser.h"

// Decides which clients and which web pages the gateway lets in. Pure; any thread.
namespace sparkd::daemon {

// Returns the request's API key. With no key stored, a program on this machine needs none.
Result<std::shared_ptr<const core::Key>> authenticate(const platform::HttpHead& request, bool from_loopback,
                                                      const std::shared_ptr<const core::Routes>& routes);

// Returns the keys in the request: a bearer token, an x-api-key header, or both.
core::Strings keys_in(const platform::HttpHead& request);

// Returns the origin of the web page that sends the request, if the owner lets that page read replies. Otherwise "".
std::string allowed_origin(const platform::HttpHead& request, const core::Routes& routes);
// Returns the fields with which a browser's question, whether such a page may send a request, is answered.
platform::HttpFields preflight_fields(const platform::HttpHead& request);

}  // namespace sparkd::daemon
