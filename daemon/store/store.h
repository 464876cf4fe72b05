#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/gateway/request_stats.h"
#include "core/gateway/routing.h"
#include "core/model/cluster.h"
#include "core/report/history.h"
#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

namespace SQLite {
class Database;
}

namespace sparkd::daemon {

struct StoredToken {
  std::string hash;  // The SHA-256 of the token's secret.
  int64_t expires_unix_ms = 0;
  uint32_t uses_left = 0;
};

// The controller's SQLite database. Each method is one transaction, which is on disk when the method returns. One
// thread uses an instance: the loop has the one that writes, and other threads open read-only ones.
class Store {
 public:
  static constexpr int kFormat = 7;
  static constexpr int kEventsKept = 20000;
  static constexpr int kRevisionsKept = 100;     // For each workload, besides the revisions in use.
  static constexpr int kUsageRowsKept = 100000;  // A row is one key's use of one model on one day.

  // Creates or migrates the database. A damaged one, or one of an unknown format, is refused and left as it is.
  static Result<Store> open(const Path& folder);
  // Opens a second connection, whose long reads do not hold up the loop.
  static Result<Store> open_read_only(const Path& folder);
  Store(Store&&) noexcept;
  ~Store();

  Result<core::Cluster> load() const;
  // Stores all of the changes, with their events and new revisions, or none.
  Result<> save(std::span<const core::Change> changes);
  Result<v1::Revision> revision(const std::string& workload, uint32_t number) const;
  // Returns the outcome of each of the workload's revisions, by revision number.
  Result<std::map<uint32_t, v1::Outcome>> outcomes(const std::string& workload) const;
  // Returns the digest of every blob that a revision, a profile, a tuned file, a job or an experiment names.
  Result<std::set<std::string>> digests() const;

  Result<> add_event(const v1::Event& event);
  // Returns the last `limit` events after the id `after`, oldest first. An empty `workload` means all.
  Result<std::vector<v1::Event>> events(const std::string& workload, uint64_t after, uint32_t limit) const;

  Result<> add_token(const StoredToken& token);
  Result<std::optional<StoredToken>> token(const std::string& hash) const;
  // Adding a node also spends one use of the node's token.
  Result<> add_node(const v1::Node& node);
  Result<> update_node(const v1::Node& node);
  // A removed node's id is remembered, so that its certificate is never accepted again.
  Result<> remove_node(const std::string& id);

  Result<std::vector<v1::Webhook>> webhooks() const;
  Result<> set_webhook(const v1::Webhook& hook);
  Result<> remove_webhook(const std::string& name);

  Result<core::GatewayConfig> gateway_config() const;
  Result<> set_alias(const v1::Alias& alias);
  Result<> remove_alias(const std::string& name);
  Result<> set_key(const v1::ApiKey& key);
  Result<> remove_key(const std::string& name);

  // The rows are added to those of the same day, key and model.
  Result<> add_requests(std::span<const v1::RequestEntry> requests, std::span<const v1::UsageRow> usage);
  // Returns the last requests after the id `after`, in the order in which they ended.
  Result<v1::RequestEntries> requests(const v1::RequestsQuery& wanted, uint64_t after) const;
  Result<v1::UsageRows> usage(const v1::UsageQuery& wanted) const;

  // Each replaces the sample of its minute and subject.
  Result<> set_samples(std::span<const core::HistorySample> samples);
  // Returns the subject's mean for each `step_ms`, oldest first.
  Result<std::vector<core::HistorySample>> samples(const std::string& subject, int64_t since_unix_ms,
                                                   int64_t step_ms) const;

  Result<std::vector<v1::Blob>> tuned() const;
  Result<> add_tuned(const std::vector<v1::Blob>& files);
  Result<> remove_tuned(const std::vector<v1::Blob>& files);

  Result<std::vector<v1::Experiment>> experiments() const;
  Result<> set_experiment(const v1::Experiment& experiment);
  Result<> remove_experiment(const std::string& name);

  Result<std::vector<v1::Secret>> secrets() const;
  Result<> set_secret(const v1::Secret& secret);
  Result<> remove_secret(const std::string& name);

  Result<std::vector<v1::Profile>> profiles() const;
  Result<> set_profile(const v1::Profile& profile);
  Result<> remove_profile(const std::string& name);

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
