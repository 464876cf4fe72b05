#pragma once

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

// Chooses the model and the addresses that a client is set up with. Pure; any thread.
namespace sparkd::core {

// With no name, this is the default model, or else the one deployment that can chat. The result has the name to send.
Result<v1::GatewayStatus::Model> choose_model(const v1::GatewayStatus& gateway, const std::string& name);

// Returns whether a key with that list of models gets an answer for the name.
bool allows(const v1::GatewayStatus& gateway, const Strings& listed, const std::string& name);

// Returns the gateway's possible addresses without /v1, best first. `ssh_host` is the head's name on another machine,
// and empty on the head. From another machine, loopback is tried last, since a tunnel may end there.
Strings candidate_urls(const v1::GatewayStatus& gateway, const std::string& ssh_host);

}  // namespace sparkd::core
