#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> page(const JsonOptions& options) {
  const v1::WebAccess access = TRY(TRY(find_controller()).call(&Api::GetWebAccess));
  if (options.json) {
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
  return {"page", "Print the address of the status page", page,
          "Beyond loopback, the page and /metrics need a token, which these addresses hold. It only lets one look."};
}

}  // namespace sparkd::cli
