#pragma once

#include "cli/parser/options.h"
#include "core/assets/asset.h"
#include "core/guard/rule.h"
#include "platform/files.h"
#include "platform/net.h"
#include "sparkd/v1/client.pb.h"

// What the verbs need of the controller and the agent. cli/ does not link them, so main() hands these functions in.
// Main thread only.
namespace sparkd::cli {

// The options of either daemon.
struct DaemonOptions : Options {
  explicit DaemonOptions(const char* role);

  const Path default_folder;
  OptionalText state_dir;

  Path state_folder() const;
};

struct ControllerOptions : DaemonOptions {
  ControllerOptions() : DaemonOptions("controller") {}

  const std::optional<platform::Endpoint>& listen =
      parsed("--listen", "ADDR:PORT", platform::parse_endpoint,
             "Where agents connect, over mutual TLS (default: 0.0.0.0:7433)");
  const std::optional<platform::Endpoint>& http =
      parsed("--http", "ADDR:PORT", platform::parse_endpoint,
             "Where the console and /metrics are; beyond loopback they need a token (default: 127.0.0.1:9433)");
  OptionalText https =
      option("--https", "ADDR:PORT", "Also serve them over TLS, where other machines can sign in (default: none)");
  OptionalText https_cert = option("--https-cert", "FILE", "The certificate for that (default: one that sparkd makes)");
  OptionalText https_key = option("--https-key", "FILE", "The certificate's key");
  List users = repeatable("--allow-user", "USER", "Let this user run the client too; repeatable");
  Number certificate_lifetime_s =
      duration("--certificate-lifetime", "Of the nodes' certificates, which renew themselves (default: 90d)");
  OptionalText gateway =
      option("--gateway", "ADDR:PORT",
             "Where clients reach every model, or none; beyond loopback they need a key (default: 127.0.0.1:8433)");
  OptionalText gateway_cert = option("--gateway-cert", "FILE", "Serve the gateway over TLS, with this certificate");
  OptionalText gateway_key = option("--gateway-key", "FILE", "The certificate's key");
};

struct AgentOptions : DaemonOptions {
  AgentOptions() : DaemonOptions("agent") {}

  OptionalText token =
      option("--join", "TOKEN", "A token from `sparkd token`; needed only the first time (default: $SPARKD_JOIN)");
  Text name = text("--name", "NAME", "The node's name (default: the host name)");
  Text address =
      text("--address", "IP", "Where others reach this node (default: the address it dials the controller from)");
  Text user = text("--user", "USER", "Whose caches to use, and who runs local ranks (default: whoever ran sudo)");
  List fabric = repeatable(
      "--fabric", "INTERFACE",
      "Count it as the fabric's, like those with RDMA: find its cable, and copy over it unencrypted; repeatable");
  const std::optional<uint64_t>& transfer_limit =
      parsed("--transfer-limit", "RATE", core::parse_rate,
             "The most that the node copies and downloads a second, such as 500MB");
  const std::optional<uint64_t>& serving_transfer_limit =
      parsed("--serving-transfer-limit", "RATE", core::parse_rate,
             "The same while an engine runs on it, or none (default: 1GB)");
  const std::optional<uint64_t>& memory_floor =
      parsed("--memory-floor", "SIZE", core::parse_floor,
             "With less memory available, the guard kills a rank; or none (default: 512MB)");
  OptionalText sysroot = option("--sysroot", "DIR", "Read sys, proc and dev under this folder");
};

struct Roles {
  Result<> (*run_controller)(const ControllerOptions& options) = nullptr;
  Result<> (*run_agent)(const AgentOptions& options) = nullptr;

  // The remaining functions work on the state folder of a daemon that is not running.
  // Enrolls the node, and returns its name.
  Result<std::string> (*enroll)(const Path& folder, const std::string& token, const std::string& name,
                                const std::string& address) = nullptr;
  Result<v1::BackupListing> (*list_backup)(const Path& file) = nullptr;
  // Returns where the earlier state was moved to.
  Result<Path> (*restore)(const Path& file, const Path& folder) = nullptr;
};

}  // namespace sparkd::cli
