#pragma once

#include <optional>
#include <string>

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Converts between an Error and v1::Fault, the message in which it is sent and stored. Pure; any thread.
namespace sparkd::core {

v1::Fault to_fault(const Error& error);
Error to_error(const v1::Fault& fault);
// Parses the error details of a failed call. Returns nothing if the error was not the server's own.
std::optional<Error> parse_error(const std::string& details);

}  // namespace sparkd::core
