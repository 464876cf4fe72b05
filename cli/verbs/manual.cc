// Two hidden verbs for the documentation: `manual` prints the reference, and `parse` checks a command line's syntax.
#include "cli/parser/manual.h"

#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct ManualOptions : Options {
  Flag markdown = flag("--markdown", "Print docs/reference/commands.md in place of the man page");
};

Result<> print_manual(const ManualOptions& options) {
  print_bytes(options.markdown ? markdown_reference(all_verbs({})) : man_page(all_verbs({})));
  return {};
}

Result<> check_syntax(const Options& options) {
  set_exit_status(dispatch(all_verbs({}), options.rest, Dispatch::kCheckSyntax));
  return {};
}

}  // namespace

Verb manual_verb() {
  return {.name = "manual", .handler = print_manual};
}

Verb parse_verb() {
  return {.name = "parse", .handler = check_syntax, .rest = Rest::kCommand};
}

}  // namespace sparkd::cli
