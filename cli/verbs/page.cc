// `page`, which opens the console, and `session`, which ends what it has opened.
#include "cli/sources/console_home.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

constexpr uint32_t kDefaultLinkSeconds = 600;
constexpr uint32_t kMaxLinkSeconds = 24 * 3600;

struct PageOptions : JsonOptions {
  Flag read_only = flag("--read-only", "Print addresses that only let one look, and that last");
  Flag sign_in = flag("--sign-in", "Make the link even with --json, which otherwise has only those addresses");
  Text url = text("--url", "URL", "The https://NAME by which the browser reaches the head, directly or by a proxy");
  Number ttl_s = duration("--ttl", "How long the link waits to be opened, up to 1d (default: 10m)");
};

struct RevokeSessionOptions : JsonOptions {
  List ids = positionals("ID", "From `sparkd session list`");
  Flag all = flag("--all", "Every session and every unopened link");
};

Result<v1::WebAccess> create_link(const Client& client, const PageOptions& options) {
  v1::LinkRequest request;
  request.set_files(TRY(client.put_blob(TRY(platform::pack(console_home())))));
  std::error_code ignored;
  request.set_folder(std::filesystem::current_path(ignored));
  request.set_origin(options.url);
  request.set_ttl_seconds(options.ttl_s.value_or(kDefaultLinkSeconds));
  return client.call(&Api::CreateLink, request);
}

void advise_on_reach(const v1::WebAccess& access, bool read_only) {
  const std::string port = core::split(access.address(), ':').back();
  const std::string tunnel = fmt::format("`ssh -L {}:{} USER@HEAD`", port, access.address());
  if (!access.certificate_sha256().empty()) {
    note("A browser warns of the certificate that sparkd has made. Its SHA-256 is " + access.certificate_sha256() +
         ".");
  } else if (read_only && access.loopback_only()) {
    note(fmt::format("From another machine, use {}, or run `sudo sparkd init --http 0.0.0.0:{}`.", tunnel, port));
  } else if (!read_only && access.links().empty()) {
    warn("this only lets one look; signing in needs `sudo sparkd init --https 0.0.0.0:9443`");
  } else if (!read_only && access.links().rbegin()->starts_with("http:")) {
    note(
        fmt::format("From another machine, use {}. For a phone, run `sudo sparkd init --https 0.0.0.0:9443`.", tunnel));
  }
}

Result<> page(const PageOptions& options) {
  const bool asks_for_link = options.sign_in || options.ttl_s || !options.url.empty();
  if (options.read_only && asks_for_link)
    return bad_input("--sign-in, --url and --ttl are for a link that signs in", "leave out --read-only");
  if (options.ttl_s && (*options.ttl_s == 0 || *options.ttl_s > kMaxLinkSeconds))
    return bad_input("a link lasts from a second to a day", "give a time such as 10m", "--ttl");
  const Client client = TRY(find_controller());
  // A script that reads the token must not also be handed the whole cluster.
  const bool makes_link = asks_for_link || (!options.read_only && !options.json);
  const v1::WebAccess access = TRY(makes_link ? create_link(client, options) : client.call(&Api::GetWebAccess));
  if (options.json) return print_json_result(access);
  for (const std::string& link : access.links()) print(link);
  if (!access.links().empty())
    note(fmt::format("The link works once, within {}. Whoever opens it can do what you can.",
                     span_text(options.ttl_s.value_or(kDefaultLinkSeconds))));
  if (access.links().empty()) {
    for (const std::string& url : access.urls()) print(url);
  } else if (!access.loopback_only() && access.links().rbegin()->starts_with("http:")) {
    note("These addresses only let one look, and they last:");
    for (const std::string& url : access.urls() | std::views::drop(1)) print(url);
  }
  advise_on_reach(access, options.read_only);
  return {};
}

Result<> list_sessions(const JsonOptions& options) {
  const v1::ConsoleSessionList all = TRY(TRY(find_controller()).call(&Api::ListSessions));
  std::vector<core::Strings> rows{{"ID", "USER", "FROM", "CREATED", "EXPIRES"}};
  for (const v1::ConsoleSession& it : all.sessions())
    rows.push_back({it.id(), it.user(), it.signed_in() ? it.address() : "(unopened link)",
                    local_time(it.created_unix_ms()), local_time(it.expires_unix_ms())});
  return print_result(all, options.json, rows.size() > 1 ? table(rows) : "No sessions. `sparkd page` prints a link.");
}

Result<> revoke_sessions(const RevokeSessionOptions& options) {
  TRY(check_names_or_all(options.ids, options.all, "session list"));
  const Client client = TRY(find_controller());
  v1::ConsoleSessionList left = TRY(client.call(&Api::ListSessions));
  core::Strings ids = options.ids;
  if (options.all) std::ranges::transform(left.sessions(), std::back_inserter(ids), &v1::ConsoleSession::id);
  Result<> outcome;
  for (const std::string& id : ids) {
    const Result<v1::ConsoleSessionList> revoked = client.call(&Api::RevokeSession, named(id));
    if (!revoked) add_failure(outcome, revoked.error());
    if (revoked && !options.json) print(id + " is revoked");
    left = revoked.value_or(left);
  }
  if (options.json) print_json(left);
  if (ids.empty() && !options.json) print("There is no session.");
  return outcome;
}

}  // namespace

Verb page_verb() {
  return {"page", "Print a link that opens the console in a browser", page,
          "The link works once, and signs that browser in for a week. The console gets a copy of your registries, and "
          "of\n./recipes and ./mods, as they are now."};
}

Verb session_verb() {
  return verb_group("session", "List and end the console's sessions",
                    {{"list", "List the browsers that are signed in, and the unopened links", list_sessions},
                     {"revoke", "End a session at once", revoke_sessions}});
}

}  // namespace sparkd::cli
