#include "cli/connection/find.h"
#include "cli/connection/ssh.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {

Verb dial_stdio_verb() {
  return {.name = "dial-stdio", .run = [](const Arguments& /*arguments*/) -> Result<> {
            // The connection that found the controller is closed before the relay begins.
            const std::string socket = TRY(find_controller()).socket();
            return serve_stdio(socket);
          }};
}

}  // namespace sparkd::cli
