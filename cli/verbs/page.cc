#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> page(const Arguments& arguments) {
  const v1::WebAccess access = TRY(TRY(find_controller()).web_access());
  if (arguments.json()) {
    print_json(access);
    return {};
  }
  for (const std::string& url : access.urls()) print(url);
  if (access.loopback_only()) {
    note(fmt::format("From another machine: ssh -L {0}:{1} USER@HEAD, or start the controller with --http 0.0.0.0:{0}",
                     core::split(access.address(), ':').back(), access.address()));
  }
  return {};
}

}  // namespace

Verb page_verb() {
  return {"page",
          "Print the address of the status page",
          {json_flag()},
          page,
          "Beyond loopback, the page and /metrics need a token, which these addresses hold. It only lets one look."};
}

}  // namespace sparkd::cli
