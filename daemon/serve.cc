#include "daemon/serve.h"

#include <sys/stat.h>

#include "daemon/admission.h"
#include "daemon/api/servers.h"
#include "daemon/collector.h"
#include "daemon/web/access.h"
#include "daemon/web/routes.h"
#include "platform/http_server.h"
#include "platform/log.h"
#include "platform/ownership.h"
#include "platform/process.h"
#include "platform/service.h"
#include "platform/state_folders.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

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
  controller.loop.call([&] { controller.web_access = describe_access(bound, platform::local_addresses(), token); });
  platform::log_info("the status page and /metrics are served on {}; `sparkd page` prints the address", bound.text());
  return server;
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
  TRY(platform::share_with(options.state_folder / platform::kSocketFile, users, S_IROTH | S_IWOTH));
  return platform::share_with(options.state_folder, users, S_IXOTH);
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
  platform::Credentials authority = TRY(load_authority(folder, !cluster.nodes.empty()));
  Controller controller(State(std::move(store), std::move(cluster)), std::move(authority), folder,
                        {options.listen.host, *port}, options.certificate_lifetime.value_or(kCertificateLifetime));
  const auto http = TRY(serve_http(controller, options));
  if (options.gateway)
    platform::log_warning("this version has no gateway; nothing listens on {}", options.gateway->text());
  const std::jthread collector = collect_outputs(controller);
  const auto agents = TRY(serve_agents(controller));
  const auto clients = TRY(serve_clients(controller, folder / platform::kSocketFile));
  TRY(admit_users(options));
  platform::remember_state_folder("controller", folder);
  platform::log_info("controller {} listens for agents on {}, and for clients on {}", platform::version(),
                     controller.listen.text(), (folder / platform::kSocketFile).native());
  if (controller.loop.call([&] { return controller.state.cluster().held; }))
    platform::log_warning("restored from a backup; nothing starts or stops until `sparkd restore` has confirmed it");
  platform::announce_ready(controller.loop);
  platform::wait_for_termination();
  platform::announce_stopping();
  platform::log_info("stopping; engines are left running");
  return {};
}

}  // namespace sparkd::daemon
