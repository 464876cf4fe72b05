#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/client.pb.h"

// What --json prints for most verbs. Programs rely on these fields: add to them, and never rename one. Main thread
// only.
namespace sparkd::cli {

struct RegistryRow {
  std::string name;
  std::string url;
  std::string description;
  std::string folder;
  bool trusted = false;
  bool visible = true;
  size_t recipes = 0;
};

struct RecipeRow {
  std::string name;
  std::string model;
  std::string runtime;
  std::string description;
};

struct LintRow {
  std::string recipe;
  core::Strings warnings;
  std::optional<Error> error;
};

// What `apply` does, or would do, to one deployment or alias.
struct ApplyItem {
  std::string kind;
  std::string name;
  std::string action;
  core::Strings changes;
  std::optional<Error> failure;
};

void print_json(const std::vector<ApplyItem>& differences, bool applied);
void print_json(const std::vector<RegistryRow>& registries);
void print_json(const std::vector<RecipeRow>& recipes);
void print_json(const RecipeRow& recipe, bool trusted, const std::vector<v1::Document>& documents);
void print_json(const std::vector<LintRow>& results);
void print_json(const v1::ClusterStatus& status);
void print_json(const v1::PlanReply& plan, const std::vector<v1::Step>& client_hooks, const v1::Origin& origin);
void print_json(const v1::TokenReply& token);
void print_json(const v1::WebAccess& access);
void print_json(const v1::ConsoleSessionList& sessions);
void print_json(const v1::ClusterProgress& progress);
void print_json(const v1::History& history);
void print_json(const v1::Explanation& explanation);
void print_json(const v1::NodeReply& reply, const core::Strings& warnings);
void print_json(const v1::Webhooks& hooks);
void print_json_nodes(const v1::ClusterStatus& status);
void print_json(const v1::Secrets& secrets);
void print_json(const v1::ClusterSettings& settings);
void print_json(const v1::BackupListing& listing, const std::string& file);
void print_json(const v1::Differences& differences);
void print_json_export(uint32_t revision, const std::string& recipe, const core::Strings& warnings);
void print_json_cluster_file(const std::string& text, const core::Strings& warnings);
void print_json_init(const std::string& join_command, const std::string& model_cache, const core::Strings& hosts);
void print_json(const v1::TunedFiles& tuned);
// Prints the deployment as `status` shows it, and what the command did.
void print_json(const v1::WorkloadStatus& workload, const v1::IntentReply& intent);
// The next three print one line for each message of a stream.
void print_json_line(const v1::ClusterStatus& status);
void print_json(const v1::Event& event);
void print_json(const v1::LogLine& line);
void print_json_list(const std::string& key, const core::Strings& names, const core::Strings& warnings);

}  // namespace sparkd::cli
