#pragma once

#include "core/gateway/routes.h"
#include "platform/http_parser.h"

namespace sparkd::daemon {

// The name of the request's key. With no key stored, a program on this machine needs none.
Result<std::string> identify(const platform::HttpHead& request, bool from_loopback, const core::Routes& routes);

// The keys that the request holds, in either client's way.
core::Strings keys_in(const platform::HttpHead& request);

}  // namespace sparkd::daemon
