#include "daemon/web/web_server.h"

#include "core/model/events.h"
#include "core/model/protocol.h"
#include "core/text/url.h"
#include "platform/clock.h"
#include "platform/log.h"

namespace sparkd::daemon {

Error with_flag(Error error, const char* flag) {
  error.place = flag;
  error.remedy = fmt::format("end the program that has the port, or give {} another address", flag);
  return error;
}

Result<std::unique_ptr<WebServer>> WebServer::start(Controller& controller, const WebOptions& options) {
  const std::string token = TRY(load_http_token(controller.folder));
  std::unique_ptr<WebServer> server(new WebServer(controller, token));
  TRY(server->listen(options));
  return server;
}

// The certificate lasts, so that a browser's exception for it does too. No node trusts its signer, whose key is
// dropped.
Result<platform::TlsFiles> WebServer::own_certificate() {
  const Path file = controller_.folder / "https.pem";
  if (!platform::exists(file)) {
    const platform::Credentials made = TRY(platform::make_controller_credentials(TRY(platform::make_authority())));
    TRY(platform::write_file_durably(file, made.certificate + made.key));
  }
  certificate_sha256_ = TRY(at(file, platform::read_file(file).and_then(platform::certificate_fingerprint)));
  return platform::TlsFiles{file, file};
}

Result<> WebServer::listen(const WebOptions& options) {
  const platform::HttpServer::Handler answer = std::bind_front(&Site::answer, &site_);
  auto plain = platform::HttpServer::start(options.http, answer);
  if (!plain) {
    listeners_ = Failure(with_flag(plain.error(), "--http"));
    if (options.http_required) return Failure(listeners_.error());
    platform::log_warning("{}; there are no metrics and no console until --http names a free port",
                          plain.error().cause);
    return {};
  }
  listeners_ = WebListeners{{options.http.host, (*plain)->port()}};
  servers_.push_back(*std::move(plain));
  platform::log_info("the console and /metrics are served on {}; `sparkd page` prints a link", listeners_->http.text());
  if (!options.https) return {};
  const platform::TlsFiles files = options.tls ? *options.tls : TRY(own_certificate());
  TRY(platform::make_server_context(files));
  auto secure = platform::HttpServer::start(*options.https, answer, files);
  if (!secure) return Failure(with_flag(secure.error(), "--https"));
  listeners_->https = platform::Endpoint{options.https->host, (*secure)->port()};
  servers_.push_back(*std::move(secure));
  return {};
}

Result<v1::WebAccess> WebServer::access() const {
  return listeners_.map(
      [&](const WebListeners& it) { return describe_access(it.http, platform::local_addresses(), token_); });
}

Result<v1::WebAccess> WebServer::create_link(const ControlHandle& caller, v1::LinkRequest request) {
  v1::WebAccess reply = TRY(access());
  if (!request.origin().empty()) {
    const core::Url url = TRY(at("--url", core::parse_url(request.origin())));
    if (!url.tls || !url.user.empty() || url.has_query || url.path.size() > 1)
      return bad_input("the console signs in over TLS, and at the top of a site", "give https://NAME[:PORT]", "--url");
    request.set_origin(url.port == 443 && url.origin.ends_with(":443") ? url.origin.substr(0, url.origin.rfind(':'))
                                                                       : url.origin);
  }
  const core::Strings origins = sign_in_origins(*listeners_, platform::local_addresses(), request.origin());
  if (origins.empty()) return reply;
  platform::Tree home = TRY(platform::unpack(TRY(controller_.blobs.get(request.files()))));
  home[core::kCopiedFolder].type = platform::TreeEntry::Type::kFolder;
  const ConsoleSessions::Issued issued =
      TRY(sessions_.create_link(request, caller.caller(), home, platform::unix_ms()));
  caller.record(core::EventType::kSession, "a link is made for the console session " + issued.session.id());
  for (const std::string& origin : origins) reply.add_links(fmt::format("{}/#link={}", origin, issued.secret));
  reply.set_link_expires_unix_ms(issued.session.expires_unix_ms());
  if (request.origin().empty()) reply.set_certificate_sha256(certificate_sha256_);
  return reply;
}

Result<> WebServer::share_registries(const ControlHandle& caller, const std::string& digest) {
  return sessions_.replace_folders(caller.caller(), TRY(platform::unpack(TRY(controller_.blobs.get(digest)))));
}

Result<v1::ConsoleSessionList> WebServer::list_sessions() {
  return sessions_.list(platform::unix_ms());
}

Result<v1::ConsoleSessionList> WebServer::revoke_session(const ControlHandle& caller, const std::string& id) {
  const v1::ConsoleSession ended = TRY(sessions_.revoke(id));
  caller.record(core::EventType::kSession, fmt::format("{}'s console session {} is revoked", ended.user(), id));
  return list_sessions();
}

}  // namespace sparkd::daemon
