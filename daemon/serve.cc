#include "daemon/serve.h"

#include <sys/stat.h>

#include "core/text/ipv4.h"
#include "daemon/api/servers.h"
#include "daemon/control/output_collector.h"
#include "daemon/experiments/runner.h"
#include "daemon/gateway/gateway.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/web/access.h"
#include "daemon/web/routes.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/discovery.h"
#include "platform/http_server.h"
#include "platform/log.h"
#include "platform/ownership.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/systemd.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

// The addresses that users are shown follow the machine's.
constexpr std::chrono::seconds kAddressCheck{2};

Error with_flag(Error error, const char* flag) {
  error.place = flag;
  error.remedy = fmt::format("end the program that has the port, or give {} another address", flag);
  return error;
}

Result<std::unique_ptr<platform::HttpServer>> serve_http(Controller& controller, const ControllerOptions& options) {
  const std::string token = TRY(load_http_token(options.state_folder));
  auto server = platform::HttpServer::start(options.http, [&controller, token](const platform::WebRequest& request) {
    return answer_web(controller, request, token);
  });
  if (!server) {
    const Error error = with_flag(server.error(), "--http");
    if (options.http_required) return Failure(error);
    platform::log_warning("{}; there are no metrics and no status page until --http names a free port", error.cause);
    controller.loop.call([&] { controller.web_access = Failure(error); });
    return nullptr;
  }
  const platform::Endpoint bound{options.http.host, (*server)->port()};
  const auto describe = [&controller, bound, token] {
    controller.web_access = describe_access(bound, platform::local_addresses(), token);
  };
  controller.loop.call(describe);
  controller.loop.every(kAddressCheck, describe);
  platform::log_info("the status page and /metrics are served on {}; `sparkd page` prints the address", bound.text());
  return server;
}

void set_urls(const platform::Endpoint& bound, bool tls, v1::GatewayStatus& access) {
  access.clear_urls();
  for (const std::string& host : reachable_hosts(bound, platform::local_addresses()))
    access.add_urls(fmt::format("{}://{}:{}/v1", tls ? "https" : "http", host, bound.port));
}

Result<v1::GatewayStatus> open_gateway(Controller& controller, Gateway& gateway, const ControllerOptions& options) {
  v1::GatewayStatus access;
  if (!options.gateway) {
    access.set_trouble("it is turned off by `--gateway none`");
    return access;
  }
  const Result<uint16_t> port = gateway.listen(*options.gateway, options.gateway_tls);
  if (!port && !port.error().place.empty()) return Failure(port.error());  // Of a file.
  if (!port && options.gateway_required) return Failure(with_flag(port.error(), "--gateway"));
  if (!port) {
    access.set_trouble(port.error().cause + "; give --gateway a free port");
    platform::log_warning("there is no gateway: {}", access.trouble());
    return access;
  }
  const auto locate =
      std::bind_front(set_urls, platform::Endpoint{options.gateway->host, *port}, options.gateway_tls.has_value());
  locate(access);
  controller.loop.every(kAddressCheck, [&controller, locate] { locate(controller.desk.access); });
  access.set_loopback_only(core::is_loopback(options.gateway->host));
  platform::log_info("the gateway is at {}", access.urls(0));
  return access;
}

Result<std::unique_ptr<Gateway>> serve_gateway(Controller& controller, const ControllerOptions& options) {
  // The routes hold the keys, so nothing may be let in before them.
  controller.loop.call([&] { controller.desk.publish(); });
  auto gateway = std::make_unique<Gateway>(controller.desk.board);
  const v1::GatewayStatus access = TRY(open_gateway(controller, *gateway, options));
  const std::string key = platform::random_hex(32);
  const uint16_t own_port = TRY(gateway->listen({"127.0.0.1", 0}, std::nullopt, key));
  controller.loop.call([&] {
    controller.desk.access = access;
    controller.desk.chat_url = fmt::format("http://127.0.0.1:{}/v1/chat/completions", own_port);
    controller.desk.chat_key = key;
  });
  return gateway;
}

// For nodes that have lost the head, as after a new DHCP lease.
std::jthread be_findable(const Controller& controller) {
  if (core::is_loopback(controller.listen.host)) return {};
  Result<std::jthread> answering =
      platform::certificate_fingerprint(controller.authority.certificate).and_then([&](const std::string& cluster) {
        return platform::answer_discovery(controller.listen.port, cluster);
      });
  if (answering) return *std::move(answering);
  platform::log_warning("{}; if this machine's address changes, nodes may not find it", answering.error().cause);
  return {};
}

// systemd kills a service that takes 90 s to stop.
void drain(Gateway& gateway) {
  using namespace std::chrono_literals;
  const auto deadline = platform::monotonic_time() + 60s;
  if (const size_t requests = gateway.wind_down(); requests > 0)
    platform::log_info("finishing {} for up to a minute; a second signal cuts that short",
                       core::count_of(requests, "request"));
  while (gateway.wind_down() > 0 && platform::monotonic_time() < deadline) {
    if (platform::poll_termination(20ms)) return;
  }
}

// They may pass through the folder to the socket. Its other files are closed to them.
Result<> admit_users(const ControllerOptions& options) {
  std::vector<uid_t> users;
  for (const std::string& name : options.users) {
    if (const auto account = platform::find_account(name)) {
      users.push_back(account->uid);
    } else {
      platform::log_warning("--allow-user: {}", account.error().cause);
    }
  }
  TRY(platform::set_acl(options.state_folder / platform::kSocketFile, users, S_IROTH | S_IWOTH));
  return platform::set_acl(options.state_folder, users, S_IXOTH);
}

}  // namespace

Result<> serve(const ControllerOptions& options) {
  const Path& folder = options.state_folder;
  platform::hold_termination_signals();
  ::umask(077);
  TRY(platform::make_folder(folder));
  const platform::Fd lock = TRY(platform::lock_folder(folder, "controller"));
  const Result<uint16_t> port = platform::try_bind(options.listen);
  if (!port) return Failure(with_flag(port.error(), "--listen"));

  Store store = TRY(Store::open(folder));
  core::Cluster cluster = TRY(store.load());
  core::GatewayConfig directory = TRY(store.directory());
  const std::vector<v1::Webhook> webhooks = TRY(store.webhooks());
  platform::Credentials authority = TRY(load_authority(folder, !cluster.nodes.empty()));
  Controller controller(State(std::move(store), std::move(cluster)), std::move(authority), folder,
                        {options.listen.host, *port}, options.certificate_lifetime.value_or(kCertificateLifetime),
                        std::move(directory));
  controller.loop.call([&] {
    for (const v1::Webhook& hook : webhooks) controller.notifier.add(hook);
  });
  TRY(controller.loop.call([&] { return controller.experiments.load(); }));
  const auto http = TRY(serve_http(controller, options));
  std::unique_ptr<Gateway> gateway = TRY(serve_gateway(controller, options));
  const std::jthread collector = collect_outputs(controller);
  const auto agents = TRY(serve_agents(controller));
  const std::jthread findable = be_findable(controller);
  const std::jthread conductor = conduct_experiments(controller);
  const auto clients = TRY(serve_clients(controller, folder / platform::kSocketFile));
  TRY(admit_users(options));
  platform::remember_state_folder("controller", folder);
  platform::log_info("controller {} listens for agents on {}, and for clients on {}", platform::version(),
                     controller.listen.text(), (folder / platform::kSocketFile).native());
  if (controller.loop.call([&] { return controller.state.cluster().held; }))
    platform::log_warning("restored from a backup; nothing starts or stops until `sparkd restore` has confirmed it");
  platform::notify_ready(controller.loop);
  platform::wait_for_termination();
  platform::notify_stopping();
  platform::log_info("stopping; engines are left running");
  drain(*gateway);
  gateway.reset();  // A chat would hold up the client socket's end.
  return {};
}

}  // namespace sparkd::daemon
