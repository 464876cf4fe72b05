#pragma once

#include <optional>
#include <string>

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// An Error, and the message that it travels and is stored as.
namespace sparkd::core {

v1::Fault to_fault(const Error& error);
Error to_error(const v1::Fault& fault);
// From a failed call's error details. Nothing where the failure was not the server's own.
std::optional<Error> parse_error(const std::string& details);

}  // namespace sparkd::core
