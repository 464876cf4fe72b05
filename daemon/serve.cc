#include "daemon/serve.h"

#include <sys/stat.h>

#include "daemon/admission.h"
#include "daemon/api/servers.h"
#include "daemon/web/access.h"
#include "daemon/web/routes.h"
#include "platform/http_server.h"
#include "platform/log.h"
#include "platform/process.h"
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
                        {options.listen.host, *port});
  const auto http = TRY(serve_http(controller, options));
  if (options.gateway)
    platform::log_warning("this version has no gateway; nothing listens on {}", options.gateway->text());
  const auto agents = TRY(serve_agents(controller));
  const auto clients = TRY(serve_clients(controller, folder / platform::kSocketFile));
  platform::remember_state_folder("controller", folder);
  platform::log_info("controller {} listens for agents on {}, and for clients on {}", platform::version(),
                     controller.listen.text(), (folder / platform::kSocketFile).native());
  platform::wait_for_termination();
  platform::log_info("stopping; engines are left running");
  return {};
}

}  // namespace sparkd::daemon
