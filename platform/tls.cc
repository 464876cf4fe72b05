#include "platform/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "platform/crypto.h"

namespace sparkd::platform {
namespace {

template <auto Free>
struct Deleter {
  void operator()(auto* object) const { Free(object); }
};
template <typename T, auto Free>
using Owned = std::unique_ptr<T, Deleter<Free>>;
using Bio = Owned<BIO, BIO_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;
using Request = Owned<X509_REQ, X509_REQ_free>;
using Extensions = std::vector<std::pair<int, std::string>>;

// The lifetime of the CA, and of the controller's certificate, whose key lasts only as long as its process. Both must
// outlast a step of the clock from 1970.
constexpr std::chrono::days kLongLife{200 * 365};

Failure tls_failure(std::string_view action) {
  const char* why = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return fail(fmt::format("cannot {}: {}", action, why != nullptr ? why : "no valid data"));
}

template <typename Object, typename Reader>
Result<Object> from_pem(const std::string& pem, Reader reader, std::string_view what) {
  const Bio bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  Object object(reader(bio.get(), nullptr, nullptr, nullptr));
  if (!object) return tls_failure(fmt::format("read the {}", what));
  return object;
}

template <typename Writer, typename... Args>
Result<std::string> to_pem(Writer writer, Args... args) {
  const Bio bio(BIO_new(BIO_s_mem()));
  if (writer(bio.get(), args...) != 1) return tls_failure("write PEM text");
  char* data = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &data);
  return std::string(data, static_cast<size_t>(size));
}

template <typename Encoder, typename Object>
std::string der_fingerprint(Encoder encoder, const Object* object) {
  unsigned char* der = nullptr;
  const int size = encoder(object, &der);
  std::string digest = sha256_hex({reinterpret_cast<char*>(der), static_cast<size_t>(std::max(size, 0))});
  OPENSSL_free(der);
  return digest;
}

Result<Key> read_key(const std::string& pem) {
  return from_pem<Key>(pem, PEM_read_bio_PrivateKey, "private key");
}

Result<Certificate> read_certificate(const std::string& pem) {
  return from_pem<Certificate>(pem, PEM_read_bio_X509, "certificate");
}

Result<Key> requested_key(const std::string& pem) {
  const Request request = TRY(from_pem<Request>(pem, PEM_read_bio_X509_REQ, "certificate request"));
  Key key(X509_REQ_get_pubkey(request.get()));
  if (!key || X509_REQ_verify(request.get(), key.get()) != 1) return tls_failure("verify the certificate request");
  return key;
}

// Without an issuer's certificate the result is self-signed.
Result<std::string> sign(EVP_PKEY* subject, const std::string& name, const Extensions& extensions,
                         const Credentials& issuer, std::chrono::seconds lifetime = kLongLife) {
  const Key issuer_key = TRY(read_key(issuer.key));
  Certificate issuer_certificate;
  if (!issuer.certificate.empty()) issuer_certificate = TRY(read_certificate(issuer.certificate));
  const Certificate certificate(X509_new());
  X509* made = certificate.get();
  X509* parent = issuer_certificate ? issuer_certificate.get() : made;

  // The certificate is valid from 1970, so that a node whose clock is not set yet can still connect.
  bool ok = X509_set_version(made, X509_VERSION_3) == 1 && X509_set_pubkey(made, subject) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), std::stoull(random_hex(8), nullptr, 16)) == 1 &&
            ASN1_TIME_set(X509_getm_notBefore(made), 0) != nullptr &&
            X509_time_adj_ex(X509_getm_notAfter(made), 0, lifetime.count(), nullptr) != nullptr &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_UTF8,
                                       reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
            X509_set_issuer_name(made, X509_get_subject_name(parent)) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, parent, made, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    ok = ok && extension && X509_add_ext(made, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(made, issuer_key.get(), EVP_sha256()) <= 0) return tls_failure("sign a certificate");
  return to_pem(PEM_write_bio_X509, made);
}

Extensions leaf_extensions(const char* purpose) {
  return {{NID_basic_constraints, "critical,CA:FALSE"},
          {NID_key_usage, "critical,digitalSignature"},
          {NID_ext_key_usage, purpose},
          {NID_authority_key_identifier, "keyid"}};
}

}  // namespace

Result<TlsContext> make_server_context(const TlsFiles& files) {
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  TRY(read_file(files.certificate));
  TRY(read_file(files.key));
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.certificate.c_str()) != 1)
    return bad_input("this is no certificate", "give one as PEM, with its chain after it", files.certificate);
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1)
    return bad_input("this is not the certificate's key", "give that as PEM, without a passphrase", files.key);
  return context;
}

Result<std::string> make_key() {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (!key) return tls_failure("make a key");
  return to_pem(PEM_write_bio_PrivateKey, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
}

Result<Credentials> make_authority() {
  Credentials authority;
  authority.key = TRY(make_key());
  const Key key = TRY(read_key(authority.key));
  const Extensions extensions{{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                              {NID_key_usage, "critical,keyCertSign,cRLSign"},
                              {NID_subject_key_identifier, "hash"}};
  authority.certificate = TRY(sign(key.get(), "sparkd cluster " + random_hex(4), extensions, authority));
  return authority;
}

Result<Credentials> make_controller_credentials(const Credentials& authority) {
  Credentials controller;
  controller.key = TRY(make_key());
  const Key key = TRY(read_key(controller.key));
  Extensions extensions = leaf_extensions("serverAuth");
  extensions.emplace_back(NID_subject_alt_name, fmt::format("DNS:{}", kControllerName));
  controller.certificate = TRY(sign(key.get(), kControllerName, extensions, authority));
  return controller;
}

Result<std::string> make_certificate_request(const std::string& key) {
  const Key pair = TRY(read_key(key));
  const Request request(X509_REQ_new());
  if (X509_REQ_set_pubkey(request.get(), pair.get()) != 1 ||
      X509_REQ_sign(request.get(), pair.get(), EVP_sha256()) <= 0) {
    return tls_failure("sign a certificate request");
  }
  return to_pem(PEM_write_bio_X509_REQ, request.get());
}

Result<std::string> requested_key_fingerprint(const std::string& request) {
  const Key key = TRY(requested_key(request));
  return der_fingerprint(i2d_PUBKEY, key.get());
}

Result<std::string> issue_node_certificate(const Credentials& authority, const std::string& request,
                                           const std::string& node_id, std::chrono::seconds lifetime) {
  const Key key = TRY(requested_key(request));
  return sign(key.get(), node_id, leaf_extensions("clientAuth"), authority, lifetime);
}

Result<std::string> certificate_fingerprint(const std::string& certificate) {
  const Certificate parsed = TRY(read_certificate(certificate));
  return der_fingerprint(i2d_X509, parsed.get());
}

Result<std::string> fetch_presented_authority(const Endpoint& server) {
  const Fd socket = TRY(connect_tcp(server, std::chrono::seconds(3)));
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  const Owned<SSL, SSL_free> session(SSL_new(context.get()));
  constexpr std::array<unsigned char, 3> kHttp2{2, 'h', '2'};
  SSL_set_alpn_protos(session.get(), kHttp2.data(), kHttp2.size());
  SSL_set_fd(session.get(), socket.get());
  const STACK_OF(X509)* chain = SSL_connect(session.get()) == 1 ? SSL_get_peer_cert_chain(session.get()) : nullptr;
  if (chain == nullptr || sk_X509_num(chain) < 1) return tls_failure("start TLS with " + server.text());
  return to_pem(PEM_write_bio_X509, sk_X509_value(chain, sk_X509_num(chain) - 1));
}

}  // namespace sparkd::platform
