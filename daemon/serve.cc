#include "daemon/serve.h"

#include <sys/stat.h>

#include "daemon/admission.h"
#include "daemon/api/servers.h"
#include "daemon/metrics.h"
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
  auto server =
      platform::HttpServer::start(options.http, [&controller](std::string_view path) -> std::optional<platform::Page> {
        if (path != "/metrics") return std::nullopt;
        return platform::Page{kMetricsContentType,
                              metrics_text(controller.loop.call([&] { return controller.status(); }))};
      });
  if (server) {
    platform::log_info("metrics are at http://{}:{}/metrics", options.http.host, (*server)->port());
    return server;
  }
  if (options.http_required) return Failure(with_flag(server.error(), "--http"));
  platform::log_warning("{}; there are no metrics until --http names a free port", server.error().cause);
  return nullptr;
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
