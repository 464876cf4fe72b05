#pragma once

#include <memory>
#include <string>

#include "platform/files.h"
#include "platform/net.h"
#include "platform/result.h"

struct ssl_ctx_st;

// Makes and checks the cluster's P-256 keys and certificates, all as PEM text. Any thread.
namespace sparkd::platform {

// The name that a controller's certificate holds, whatever its addresses are.
inline constexpr const char* kControllerName = "controller.sparkd.internal";

struct Credentials {
  std::string key;
  std::string certificate;
};

struct TlsFiles {
  Path certificate;  // The file holds the certificate and its chain.
  Path key;
};
using TlsContext = std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)>;
// Reads a server's files, which need not be the cluster's own.
Result<TlsContext> make_server_context(const TlsFiles& files);

Result<std::string> make_key();
Result<Credentials> make_authority();
// The certificate can only serve, so it cannot pass for a node.
Result<Credentials> make_controller_credentials(const Credentials& authority);

Result<std::string> make_certificate_request(const std::string& key);
// Checks the request's signature, and returns the SHA-256 of its public key.
Result<std::string> requested_key_fingerprint(const std::string& request);
// The certificate can only be a client's, so it cannot pass for the controller.
Result<std::string> issue_node_certificate(const Credentials& authority, const std::string& request,
                                           const std::string& node_id, std::chrono::seconds lifetime);

Result<std::string> certificate_fingerprint(const std::string& certificate);
// Returns the last certificate in the chain that a server presents. Nothing is verified and nothing is sent: the caller
// must compare its fingerprint before trusting it.
Result<std::string> fetch_presented_authority(const Endpoint& server);

}  // namespace sparkd::platform
