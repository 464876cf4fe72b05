#include "daemon/web/console_sessions.h"

#include "core/text/text.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

constexpr const char* kRecordFile = "session";

}  // namespace

ConsoleSessions::ConsoleSessions(const Path& state_folder) : folder_(state_folder / "sessions") {
  for (const std::string& id : platform::list_folder(folder_)) {
    v1::ConsoleSession session;
    if (session.ParseFromString(platform::read_file(folder_ / id / kRecordFile).value_or("")) && session.id() == id) {
      by_hash_[session.secret_hash()] = session;
    } else {
      (void)platform::remove_tree(folder_ / id);
    }
  }
}

Result<ConsoleSessions::Issued> ConsoleSessions::store_with_new_secret(v1::ConsoleSession session) {
  const std::string secret = platform::random_hex(16);
  const std::string earlier = session.secret_hash();
  session.set_secret_hash(platform::sha256_hex(secret));
  TRY(platform::write_file_durably(folder_ / session.id() / kRecordFile, session.SerializeAsString()));
  by_hash_.erase(earlier);
  by_hash_[session.secret_hash()] = session;
  return Issued{std::move(session), secret};
}

void ConsoleSessions::drop_expired(int64_t unix_ms) {
  std::erase_if(by_hash_, [&](const auto& it) {
    return it.second.expires_unix_ms() <= unix_ms && platform::remove_tree(folder_ / it.second.id());
  });
}

Result<ConsoleSessions::Issued> ConsoleSessions::create_link(const v1::LinkRequest& request, const std::string& user,
                                                             const platform::Tree& home, int64_t unix_ms) {
  const std::scoped_lock lock(mutex_);
  drop_expired(unix_ms);
  if (by_hash_.size() >= kMaxSessions) {
    // The oldest unopened link makes way, since a script may ask for many.
    const auto oldest = std::ranges::min_element(
        by_hash_, {}, [](const auto& it) { return std::pair(it.second.signed_in(), it.second.created_unix_ms()); });
    if (oldest->second.signed_in())
      return bad_input(fmt::format("there are {} sessions, which is the limit", kMaxSessions),
                       "end some with `sparkd session revoke`");
    TRY(platform::remove_tree(folder_ / oldest->second.id()));
    by_hash_.erase(oldest);
  }
  v1::ConsoleSession session;
  session.set_id(platform::random_hex(4));
  session.set_user(user);
  session.set_created_unix_ms(unix_ms);
  session.set_expires_unix_ms(unix_ms + (int64_t{1000} * request.ttl_seconds()));
  session.set_origin(request.origin());
  session.set_folder(request.folder());
  TRY(platform::make_folder(folder_ / session.id()));
  Result<Issued> issued =
      platform::write_tree(home, home_of(session)).and_then([&] { return store_with_new_secret(session); });
  if (!issued) (void)platform::remove_tree(folder_ / session.id());
  return issued;
}

Result<ConsoleSessions::Issued> ConsoleSessions::sign_in(const std::string& link_secret,
                                                         const platform::WebRequest& request, int64_t unix_ms) {
  constexpr size_t kMaxBrowserBytes = 300;
  const std::scoped_lock lock(mutex_);
  const auto found = by_hash_.find(platform::sha256_hex(link_secret));
  if (found == by_hash_.end() || found->second.signed_in() || found->second.expires_unix_ms() <= unix_ms)
    return bad_input("this link has been used, or has expired", "`sparkd page` on the head prints a new one");
  v1::ConsoleSession session = found->second;
  session.set_signed_in(true);
  session.set_address(request.peer);
  session.set_browser(request.user_agent.substr(0, kMaxBrowserBytes));
  session.set_expires_unix_ms(unix_ms + std::chrono::milliseconds(kLifetime).count());
  return store_with_new_secret(std::move(session));
}

std::optional<v1::ConsoleSession> ConsoleSessions::find(const std::string& secret, int64_t unix_ms) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_hash_.find(platform::sha256_hex(secret));
  if (found == by_hash_.end() || found->second.expires_unix_ms() <= unix_ms) return std::nullopt;
  return found->second;
}

Result<> ConsoleSessions::replace_folders(const std::string& user, const platform::Tree& tree) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [hash, session] : by_hash_) {
    if (session.user() != user) continue;
    const Path fresh = folder_ / session.id() / "fresh";
    TRY(platform::remove_tree(fresh));
    TRY(platform::write_tree(tree, fresh));
    for (const std::string& name : platform::list_folder(fresh))
      TRY(platform::replace_folder(home_of(session) / name, fresh / name));
  }
  return {};
}

v1::ConsoleSessionList ConsoleSessions::list(int64_t unix_ms) {
  const std::scoped_lock lock(mutex_);
  drop_expired(unix_ms);
  v1::ConsoleSessionList all;
  for (const auto& [hash, session] : by_hash_) (*all.add_sessions() = session).clear_secret_hash();
  std::sort(all.mutable_sessions()->begin(), all.mutable_sessions()->end(),
            [](const auto& a, const auto& b) { return a.created_unix_ms() < b.created_unix_ms(); });
  return all;
}

Result<v1::ConsoleSession> ConsoleSessions::revoke(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(by_hash_, [&](const auto& it) { return it.second.id() == id; });
  if (found == by_hash_.end())
    return bad_input(fmt::format("there is no session `{}`", id), "`sparkd session list` shows their ids");
  TRY(platform::remove_tree(folder_ / id / kRecordFile));
  (void)platform::remove_tree(folder_ / id);  // The next start deletes what a running command still writes.
  return std::move(by_hash_.extract(found).mapped());
}

std::string holder_of(const v1::ConsoleSession& session) {
  return fmt::format("{} (console session {})", session.user(), session.id());
}

}  // namespace sparkd::daemon
