#include "cli/connection/ssh.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> dial_stdio(const Options& /*options*/) {
  // The connection that found the controller is closed before the relay begins.
  const std::string socket = TRY(find_controller()).socket();
  return serve_stdio(socket);
}

}  // namespace

Verb dial_stdio_verb() {
  return {.name = "dial-stdio", .handler = dial_stdio};
}

}  // namespace sparkd::cli
