#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "platform/archive.h"
#include "platform/http_server.h"
#include "sparkd/v1/console.pb.h"

namespace sparkd::daemon {

// The console's sessions. Each is a folder that holds its record and the home folder of its commands. They are outside
// the database, so that restoring a backup brings back none that was revoked. Any thread.
class ConsoleSessions {
 public:
  static constexpr std::chrono::hours kLifetime{24 * 7};
  static constexpr size_t kMaxSessions = 100;

  // A session, and the secret that only its holder gets.
  struct Issued {
    v1::ConsoleSession session;
    std::string secret;
  };

  // Loads the sessions in `state_folder`. A record that cannot be read is no session.
  explicit ConsoleSessions(const Path& state_folder);

  Result<Issued> create_link(const v1::LinkRequest& request, const std::string& user, const platform::Tree& home,
                             int64_t unix_ms);
  // Spends the link, and gives its session a new secret.
  Result<Issued> sign_in(const std::string& link_secret, const platform::WebRequest& request, int64_t unix_ms);
  // Finds the session or the unopened link that has this secret.
  std::optional<v1::ConsoleSession> find(const std::string& secret, int64_t unix_ms) const;
  // In the home of each of the user's sessions, replaces the folders that are at the top of `tree`.
  Result<> replace_folders(const std::string& user, const platform::Tree& tree);
  // Also deletes those that have expired.
  v1::ConsoleSessionList list(int64_t unix_ms);
  Result<v1::ConsoleSession> revoke(const std::string& id);

  Path home_of(const v1::ConsoleSession& session) const { return folder_ / session.id() / "home"; }

 private:
  Result<Issued> store_with_new_secret(v1::ConsoleSession session);
  void drop_expired(int64_t unix_ms);

  const Path folder_;
  mutable std::mutex mutex_;
  std::map<std::string, v1::ConsoleSession> by_hash_;
};

// Names a session's holder, for the events.
std::string holder_of(const v1::ConsoleSession& session);

}  // namespace sparkd::daemon
