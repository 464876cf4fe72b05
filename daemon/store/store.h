#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/gateway/routing.h"
#include "core/model/cluster.h"
#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

namespace SQLite {
class Database;
}

namespace sparkd::daemon {

struct StoredToken {
  std::string hash;  // Of its secret.
  int64_t expires_unix_ms = 0;
  uint32_t uses_left = 0;
};

// The controller's SQLite database. Each method is one transaction, on disk when it returns. Use it from one thread.
class Store {
 public:
  static constexpr int kFormat = 4;
  static constexpr int kEventsKept = 20000;
  static constexpr int kRevisionsKept = 100;  // Of each workload, besides those in use.

  // A database that is damaged, or from a later version, is refused and left as it is. An earlier one is migrated.
  static Result<Store> open(const Path& folder);
  Store(Store&&) noexcept;
  ~Store();

  Result<core::Cluster> load() const;
  Result<> save(const core::Change& change, const v1::Revision* added);
  Result<v1::Revision> revision(const std::string& workload, uint32_t number) const;
  // Of each stored revision, by its number.
  Result<std::map<uint32_t, v1::Outcome>> outcomes(const std::string& workload) const;
  // Every blob that a revision, a tuned file, a job or an experiment names.
  Result<std::set<std::string>> digests() const;

  Result<> add_event(const v1::Event& event);
  // The last `limit` after the id `after`, oldest first. An empty `workload` means all.
  Result<std::vector<v1::Event>> events(const std::string& workload, uint64_t after, uint32_t limit) const;

  Result<> add_token(const StoredToken& token);
  Result<std::optional<StoredToken>> token(const std::string& hash) const;
  // Also spends one use of the node's token.
  Result<> add_node(const v1::Node& node);
  Result<> update_node(const v1::Node& node);
  // Its id is remembered, so that its certificate is never taken again.
  Result<> remove_node(const std::string& id);

  Result<std::vector<v1::Webhook>> webhooks() const;
  Result<> set_webhook(const v1::Webhook& hook);
  Result<> remove_webhook(const std::string& name);

  Result<core::GatewayConfig> directory() const;
  Result<> set_alias(const v1::Alias& alias);
  Result<> remove_alias(const std::string& name);
  Result<> add_key(const v1::ApiKey& key);
  Result<> remove_key(const std::string& name);

  Result<std::vector<v1::Blob>> tuned() const;
  Result<> add_tuned(const std::vector<v1::Blob>& files);
  Result<> remove_tuned(const std::vector<v1::Blob>& files);

  Result<std::vector<v1::Experiment>> experiments() const;
  Result<> set_experiment(const v1::Experiment& experiment);
  Result<> remove_experiment(const std::string& name);

  Result<std::vector<v1::Secret>> secrets() const;
  Result<> set_secret(const v1::Secret& secret);
  Result<> remove_secret(const std::string& name);

  Result<> set_held(bool held);
  Result<> set_settings(const v1::ClusterSettings& settings);
  Result<> copy_to(const Path& file) const;

 private:
  Store(Path file, std::unique_ptr<SQLite::Database> database);
  template <typename Work>
  auto read(Work work) const -> Result<decltype(work())>;
  template <typename Work>
  Result<> write(Work work);

  Path file_;
  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace sparkd::daemon
