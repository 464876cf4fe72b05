#include "daemon/serve.h"

#include <sys/stat.h>

#include "core/gateway/api.h"
#include "core/text/ipv4.h"
#include "daemon/api/servers.h"
#include "daemon/control/output_collector.h"
#include "daemon/experiments/runner.h"
#include "daemon/gateway/gateway.h"
#include "daemon/handlers/new_images.h"
#include "daemon/handlers/trials.h"
#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/discovery.h"
#include "platform/log.h"
#include "platform/ownership.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/systemd.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

void set_urls(const platform::Endpoint& bound, bool tls, v1::GatewayStatus& access) {
  access.clear_urls();
  for (const std::string& host : reachable_hosts(bound, platform::local_addresses()))
    access.add_urls(fmt::format("{}://{}:{}/v1", tls ? "https" : "http", host, bound.port));
}

Result<v1::GatewayStatus> open_gateway(OnLoop<GatewaySync> sync, Gateway& gateway, const ControllerOptions& options) {
  v1::GatewayStatus access;
  if (!options.gateway) {
    access.set_error(core::kGatewayIsOff);
    return access;
  }
  const Result<uint16_t> port = gateway.listen(*options.gateway, options.gateway_tls);
  if (!port && !port.error().place.empty()) return Failure(port.error());  // A TLS file is at fault.
  if (!port && options.gateway_required) return Failure(with_flag(port.error(), "--gateway"));
  if (!port) {
    access.set_error(port.error().cause + "; give --gateway a free port");
    platform::log_warning("there is no gateway: {}", access.error());
    return access;
  }
  const auto locate =
      std::bind_front(set_urls, platform::Endpoint{options.gateway->host, *port}, options.gateway_tls.has_value());
  locate(access);
  sync.every(2s, [locate](GatewaySync& it) { locate(it.listener); });  // The machine's addresses may change.
  access.set_loopback_only(core::is_loopback(options.gateway->host));
  platform::log_info("the gateway is at {}", access.urls(0));
  return access;
}

Result<std::unique_ptr<Gateway>> serve_gateway(Controller& controller, const ControllerOptions& options,
                                               ChatEndpoint& chat) {
  auto gateway = std::make_unique<Gateway>(controller.route_table());
  v1::GatewayStatus listener = TRY(open_gateway(controller.gateway(), *gateway, options));
  listener.set_id(gateway->id());
  controller.gateway().call([&](GatewaySync& it) { it.listener = listener; });
  chat.key = platform::random_hex(32);
  const uint16_t port = TRY(gateway->listen({"127.0.0.1", 0}, std::nullopt, chat.key));
  chat.url = fmt::format("http://127.0.0.1:{}/v1/chat/completions", port);
  return gateway;
}

// Starts the thread that deletes unused blobs. A blob is uploaded just before the revision that names it, so young
// ones stay.
std::jthread sweep_blobs(const Path& state_folder, const platform::BlobStore& blobs) {
  return std::jthread([state_folder, &blobs](const std::stop_token& stop) {
    do {
      if (const auto used = Store::open_read_only(state_folder).and_then(&Store::digests)) blobs.sweep(*used, 1h);
    } while (platform::pause(stop, 1h));
  });
}

// Starts the thread that answers nodes which have lost the head, as after a new DHCP lease.
std::jthread answer_discovery(const platform::Endpoint& listen, const Authority& authority) {
  if (core::is_loopback(listen.host)) return {};
  Result<std::jthread> answering =
      platform::certificate_fingerprint(authority.certificate).and_then([&](const std::string& cluster) {
        return platform::answer_discovery(listen.port, cluster);
      });
  if (answering) return *std::move(answering);
  platform::log_warning("{}; if this machine's address changes, nodes may not find it", answering.error().cause);
  return {};
}

// Lets the gateway finish its requests, but not for the 90 s after which systemd kills a service.
void drain(Gateway& gateway) {
  const auto deadline = platform::monotonic_time() + 60s;
  if (const size_t requests = gateway.drain(); requests > 0)
    platform::log_info("finishing {} for up to a minute; a second signal cuts that short",
                       core::count_of(requests, "request"));
  while (gateway.drain() > 0 && platform::monotonic_time() < deadline) {
    if (platform::poll_termination(20ms)) return;
  }
}

// Lets the users pass through the state folder to the socket. The folder's other files stay closed to them.
Result<> allow_users(const ControllerOptions& options) {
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
  platform::Credentials credentials = TRY(load_authority(folder, !cluster.nodes.empty()));
  const Authority authority{std::move(credentials), options.certificate_lifetime.value_or(kCertificateLifetime)};
  const platform::Endpoint listen{options.listen.host, *port};
  const std::unique_ptr<Controller> controller =
      TRY(Controller::start(State(std::move(store), std::move(cluster)), folder, listen));
  const ControlHandle control = controller->control();
  control.call(remove_trials);

  const std::unique_ptr<WebServer> web = TRY(WebServer::start(*controller, options.web));
  ClientServiceOptions for_clients{authority, web.get()};
  std::unique_ptr<Gateway> gateway = TRY(serve_gateway(*controller, options, for_clients.chat));
  const std::jthread sweeper = sweep_blobs(folder, controller->blobs);
  const std::jthread collector = collect_outputs(control, controller->blobs);
  const std::jthread distributor = distribute_images(control, controller->fetches());
  const auto agents = TRY(serve_agents(*controller, authority));
  const std::jthread discovery = answer_discovery(listen, authority);
  const std::jthread runner =
      run_experiments({control, controller->blobs, controller->experiments(), controller->engines()});
  const auto clients = TRY(serve_clients(*controller, for_clients, folder / platform::kSocketFile));
  TRY(allow_users(options));
  platform::remember_state_folder("controller", folder);
  platform::log_info("controller {} listens for agents on {}, and for clients on {}", platform::version(),
                     listen.text(), (folder / platform::kSocketFile).native());
  if (control.read(&core::Cluster::held))
    platform::log_warning("restored from a backup; nothing starts or stops until `sparkd restore` has confirmed it");
  platform::notify_ready(controller->loop());
  platform::wait_for_termination();
  platform::notify_stopping();
  platform::log_info("stopping; engines are left running");
  drain(*gateway);
  gateway.reset();  // A chat would hold up the client socket's end.
  if (const Result<> saved = controller->gateway().call([](GatewaySync& it) { return it.request_log.save(); }); !saved)
    platform::log_warning("the latest usage is lost: {}", saved.error().cause);
  return {};
}

}  // namespace sparkd::daemon
