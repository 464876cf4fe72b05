#include "platform/crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <vector>

#include <fmt/format.h>

namespace sparkd::platform {

std::string sha256_hex(std::string_view data) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(data.data()), data.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string base64(std::string_view data) {
  std::string text((4 * ((data.size() + 2) / 3)) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(data.data()), static_cast<int>(data.size())));
  return text;
}

std::string random_hex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) std::abort();  // Never hand out a guessable secret.
  return fmt::format("{:02x}", fmt::join(random, ""));
}

Hasher::Hasher(std::string_view like, uint64_t size) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool git = like.size() == size_t{2} * SHA_DIGEST_LENGTH;
  EVP_DigestInit(context_.get(), git ? EVP_sha1() : EVP_sha256());
  if (git) add(fmt::format("blob {}{}", size, '\0'));
}

void Hasher::add(std::string_view data) {
  EVP_DigestUpdate(context_.get(), data.data(), data.size());
}

std::string Hasher::finish() {
  std::vector<unsigned char> digest(EVP_MD_CTX_get_size(context_.get()));
  EVP_DigestFinal(context_.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace sparkd::platform
