#include "cli/output/why_text.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

Result<> why(const DeploymentOptions& options) {
  const v1::Explanation explanation = TRY(TRY(find_controller()).call(&Api::Explain, named(options.name)));
  return print_result(explanation, options.json, why_text(explanation));
}

}  // namespace

Verb why_verb() {
  return {"why", "Explain a deployment's last failure: its first cause on any rank, and the remedy", why};
}

}  // namespace sparkd::cli
