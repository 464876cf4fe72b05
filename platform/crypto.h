#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

// Hashes, Base64 and random bytes, from OpenSSL. Any thread; a Hasher is for one at a time.
namespace sparkd::platform {

std::string sha256_hex(std::string_view data);
std::string base64(std::string_view data);
// Returns `bytes` bytes from the system's secure generator, in hex.
std::string random_hex(size_t bytes);

// Works out a hash of the same kind as `like`: for 40 digits the SHA-1 that git gives `size` bytes, else a SHA-256.
class Hasher {
 public:
  Hasher(std::string_view like, uint64_t size);

  void add(std::string_view data);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace sparkd::platform
