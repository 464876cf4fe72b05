#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Parses and formats amounts of memory, in powers of two. Pure; any thread.
namespace sparkd::core {

inline constexpr uint64_t kMiB = uint64_t{1} << 20U;
inline constexpr uint64_t kGiB = uint64_t{1} << 30U;

// Parses Docker's notation: 512m, 32gb, 64GiB, or bytes.
std::optional<uint64_t> parse_size(const std::string& text);
// Formats an amount like "1.5 GiB" or "300 MiB".
std::string memory_text(uint64_t bytes);

inline uint64_t less_or_zero(uint64_t amount, uint64_t taken) {
  return amount > taken ? amount - taken : 0;
}

}  // namespace sparkd::core
