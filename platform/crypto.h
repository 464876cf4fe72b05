#pragma once

#include <string>
#include <string_view>

namespace sparkd::platform {

std::string sha256_hex(std::string_view data);
std::string base64(std::string_view data);
// `bytes` bytes from the system's secure generator, in hex.
std::string random_hex(size_t bytes);

}  // namespace sparkd::platform
