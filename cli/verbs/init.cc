// `init` sets up the head, `join` any other node, and `token` prints what a node needs to join.
#include <sys/wait.h>
#include <unistd.h>

#include "cli/connection/ssh.h"
#include "cli/input/prompt.h"
#include "cli/install/adopt_local_cluster.h"
#include "cli/install/existing_setup.h"
#include "cli/install/services.h"
#include "cli/verbs/verbs.h"
#include "core/model/join_token.h"
#include "core/text/ipv4.h"
#include "platform/net.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kDefaultTokenUses = 8;
constexpr uint32_t kDefaultTokenSeconds = 3600;

struct NodeSetupOptions : Options {
  Text name = text("--name", "NAME", "The node's name (default: the host name)");
  Text address = text("--address", "IP", "Where others reach this node");
  OptionalText user = option("--user", "USER", "Whose model cache to use (default: whoever ran sudo)");
};

struct InitOptions : JsonOptions {
  Flag ssh = flag("--ssh", "Join the HOSTs too, or else those of your sparkrun or spark-vllm-docker set-up");
  List hosts = positionals("HOST", "[USER@]HOST, with sparkd installed");
  OptionalText listen = option("--listen", "ADDR:PORT", "Where agents connect (default: 0.0.0.0:7433)");
  OptionalText http = option("--http", "ADDR:PORT", "Where the console and /metrics are (default: 127.0.0.1:9433)");
  OptionalText https =
      option("--https", "ADDR:PORT", "Also serve them over TLS, where other machines can sign in (default: none)");
  OptionalText gateway = option("--gateway", "ADDR:PORT", "Where clients reach every model (default: 127.0.0.1:8433)");
  NodeSetupOptions node = include<NodeSetupOptions>();
};

struct JoinOptions : JsonOptions {
  Text token = required("TOKEN", "From `sparkd init` or `sparkd token` on the head; - reads it");
  NodeSetupOptions node = include<NodeSetupOptions>();
};

struct TokenOptions : JsonOptions {
  Number ttl_s = duration("--ttl", "How long it is valid, such as 30m or 7d (default: 1h)");
  Number uses = number("--uses", "N", {1, 100'000}, "How many nodes may join with it (default: 8)");
};

Result<platform::Account> invoking_user(const NodeSetupOptions& options) {
  const std::string name =
      options.user.value_or(::geteuid() == 0 ? platform::environment_variable("SUDO_USER").value_or("") : "");
  return at("--user", platform::find_account(name.empty() ? platform::own_account().name : name));
}

ExistingSetup detect_setup_of(const platform::Account& user) {
  const std::optional<std::string> given = platform::environment_variable("HF_HOME");
  ExistingSetup found = detect_setup(user.home, given ? *given : login_variable(user, "HF_HOME"));
  for (const std::string& it : found.notes) note("Found " + it + ".");
  return found;
}

// Settings that are there already are the user's, and only an option changes them.
Result<std::string> set_up_agent(const Roles& roles, const NodeSetupOptions& options, const platform::Account& user,
                                 const ExistingSetup& found, const std::string& token) {
  const bool configured = is_configured("agent");
  TRY(stop_service("agent"));
  Result<std::string> name = roles.enroll(service_folder("agent"), token, options.name, options.address);
  if (!name && configured) (void)start_service("agent");
  TRY(name);
  if (!configured || options.user) {
    const std::string words = with_option(TRY(read_settings("agent"))["SPARKD_OPTIONS"], "--user", user.name);
    ServiceSettings settings{{"SPARKD_OPTIONS", words}, {"HF_HOME", found.model_cache}};
    if (const auto docker = platform::environment_variable("DOCKER_HOST")) settings["DOCKER_HOST"] = *docker;
    TRY(change_settings("agent", settings));
  }
  TRY(start_service("agent"));
  if (!has_units())
    warn(
        "systemd does not manage sparkd here, so run this again after a reboot or an upgrade. The package has the "
        "units");
  return name;
}

Result<> configure_controller(const InitOptions& options, const platform::Account& user) {
  std::string words = TRY(read_settings("controller"))["SPARKD_OPTIONS"];
  if (user.uid != 0 && !core::has(core::words_of(words), user.name)) words += " --allow-user " + user.name;
  for (const auto& [flag, given] : {std::pair("--listen", options.listen),
                                    {"--http", options.http},
                                    {"--https", options.https},
                                    {"--gateway", options.gateway}}) {
    if (!given) continue;
    std::string value = *given;
    if (value != "none" || !core::has(core::Strings{"--gateway", "--https"}, flag))
      value = TRY(at(flag, platform::parse_endpoint(value))).text();
    words = with_option(words, flag, value);
  }
  return change_settings("controller", {{"SPARKD_OPTIONS", std::string(core::trim(words))}});
}

Result<> adopt_earlier_state(const platform::Account& user) {
  if (platform::is_folder(service_folder("controller"))) return {};
  const std::string head = platform::read_attribute(service_folder("agent") / platform::kHeadFile);
  if (!head.empty() && !core::is_loopback(head)) {
    return fail(fmt::format("this machine is a node of the cluster whose head is {}", head),
                fmt::format("run sparkd there; to leave that cluster, stop the agent and delete {}",
                            service_folder("agent").native()));
  }
  const std::string state = login_variable(user, "XDG_STATE_HOME");
  for (const Path& local : {(state.empty() ? user.home / ".local/state" : Path(state)) / "sparkd/local",
                            platform::local_cluster_folder()}) {
    if (!platform::is_folder(local / "controller")) continue;
    note(fmt::format("Taking over the one-node cluster in {}. Its deployments go on serving.", local.native()));
    return adopt_local_cluster(local);
  }
  return {};
}

Result<> await_online(const Client& client, const std::string& name) {
  const auto online = [&](const v1::NodeStatus& it) { return it.name() == name && it.online(); };
  for (const auto deadline = std::chrono::steady_clock::now() + 30s; std::chrono::steady_clock::now() < deadline;
       platform::pause({}, 50ms)) {
    if (std::ranges::any_of(TRY(client.status()).nodes(), online)) return {};
  }
  return fail("this machine's agent has not connected", "read its log: `journalctl -u sparkd-agent`");
}

Result<Client> set_up_head(const Roles& roles, const InitOptions& options, const platform::Account& user,
                           const ExistingSetup& found) {
  TRY(adopt_earlier_state(user));
  TRY(configure_controller(options, user));
  TRY(stop_service("controller"));
  TRY(chown_controller_folder());
  TRY(start_service("controller"));
  Client client = TRY(Client::connect(service_folder("controller") / platform::kSocketFile));
  const std::string token = TRY(client.create_token(1, 60)).token();
  const std::string name = TRY(set_up_agent(roles, options.node, user, found, token));
  TRY(await_online(client, name));
  note(fmt::format("The controller runs, and this machine is the node {}. {} can use sparkd without sudo.", name,
                   user.name));
  return client;
}

// ssh runs as the user, whose keys it needs. The token shows in both machines' process lists, so it has one use.
Result<> join_over_ssh(const Client& client, const platform::Account& user, const std::string& host) {
  note(fmt::format("Joining {} over SSH.", host));
  const std::string command =
      "command -v sparkd >/dev/null || exit 127; [ $(id -u) = 0 ] || set -- sudo; \"$@\" sparkd join " +
      TRY(client.create_token(1, 600)).token();
  platform::Spawn ssh{"/usr/bin/env",
                      {"env", "HOME=" + user.home.native(), "ssh", has_terminal() ? "-t" : "-T", "-o",
                       "ConnectTimeout=15", "--", host, "sh -c '" + command + "'"},
                      platform::environment(),
                      "/",
                      has_terminal() ? STDIN_FILENO : -1,
                      STDERR_FILENO,
                      user};
  int status = 0;
  ::waitpid(TRY(platform::spawn(ssh)), &status, 0);
  if (status == 0) return {};
  if (WIFEXITED(status) && WEXITSTATUS(status) == platform::kNotFound)
    return fail("sparkd is not installed there, or ssh not here", "install the package there, and try again", host);
  return fail(
      "it has not joined; the lines above say why",
      "mend that and try again, without sudo if your key is in an SSH agent; or paste the line above on that node",
      host);
}

bool is_this_machine(const std::string& destination) {
  const std::string host = destination.substr(destination.find('@') + 1);
  return host == "localhost" || host == platform::host_name() || core::is_loopback(host) ||
         std::ranges::count(platform::local_addresses(), host, &platform::LocalAddress::ip) > 0;
}

Result<> init(const Roles& roles, const InitOptions& options) {
  core::Strings hosts = options.hosts;
  if (!hosts.empty() && !options.ssh)
    return bad_input("hosts are named without --ssh", "write `sparkd init --ssh HOST…`");
  if (const auto odd = std::ranges::find_if_not(hosts, is_ssh_destination); odd != hosts.end())
    return bad_input(fmt::format("`{}` is not a host", *odd),
                     "write it as HOST or USER@HOST; ~/.ssh/config can give a port");
  if (::geteuid() != 0 && (!options.ssh || !is_configured("controller")))
    return bad_input("setting up the services needs root", "run it with sudo");
  const platform::Account user = TRY(invoking_user(options.node));
  ExistingSetup found = detect_setup_of(user);
  std::erase_if(found.hosts, is_this_machine);
  if (hosts.empty()) hosts = found.hosts;
  if (options.ssh && hosts.empty())
    return bad_input("no host is named, and no earlier set-up names any", "write `sparkd init --ssh HOST…`");

  const Client client = ::geteuid() == 0 ? TRY(set_up_head(roles, options, user, found)) : TRY(find_controller());
  const std::string line =
      "sudo sparkd join " + TRY(client.create_token(kDefaultTokenUses, kDefaultTokenSeconds)).token();
  if (options.json) {
    print_json_init(line, found.model_cache, hosts);
  } else {
    note("\nOn each other node, within an hour, run:\n");
    print(line);
  }
  if (!options.ssh && !hosts.empty())
    note(fmt::format("\nOr have that done for you: sparkd init --ssh {}", core::join(hosts, " ")));
  Result<> outcome;
  for (const std::string& host : options.ssh ? hosts : core::Strings()) {
    const Result<> joined = join_over_ssh(client, user, host);
    if (!joined) add_failure(outcome, joined.error());
  }
  return outcome;
}

Result<> join(const Roles& roles, const JoinOptions& options) {
  if (::geteuid() != 0) return bad_input("setting up the agent needs root", "run it with sudo");
  const std::string token = options.token == "-" ? TRY(read_hidden("Token: ")) : options.token;
  TRY(core::decode_token(token));
  const platform::Account user = TRY(invoking_user(options.node));
  const ExistingSetup found = detect_setup_of(user);
  const std::string name = TRY(set_up_agent(roles, options.node, user, found, token));
  options.json ? print_json_list("joined", {name}, {}) : print(fmt::format("This machine has joined as {}.", name));
  return {};
}

Result<> print_token(const TokenOptions& options) {
  const Client client = TRY(find_controller());
  const v1::TokenReply reply =
      TRY(client.create_token(options.uses.value_or(kDefaultTokenUses), options.ttl_s.value_or(kDefaultTokenSeconds)));
  if (client.socket() == local_cluster_socket())
    warn("the one-node cluster listens on loopback alone; for more machines, run `sudo sparkd init`");
  return print_result(reply, options.json, reply.token());
}

}  // namespace

Verb init_verb(const Roles& roles) {
  return {"init",
          "Make this machine the head, and print the line that joins the others",
          {init, roles},
          "Run it with sudo. It can be run again, and leaves engines serving."};
}

Verb join_verb(const Roles& roles) {
  return {"join",
          "Make this machine a node of a cluster",
          {join, roles},
          "Run it with sudo. On a node that has joined, it only takes the head's new address."};
}

Verb token_verb() {
  return {"token", "Print a token with which agents can join", print_token,
          "Whoever holds the token can add a node. On that node, run: sudo sparkd join TOKEN"};
}

}  // namespace sparkd::cli
