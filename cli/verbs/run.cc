#include "cli/connection/find.h"
#include "cli/sources/run_request.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "core/plan/resolve.h"

namespace sparkd::cli {
namespace {

Result<> run(const Arguments& arguments) {
  Gathered gathered = TRY(gather(arguments, true));
  v1::Bundle& bundle = *gathered.request.mutable_bundle();
  TRY(core::resolve(bundle, {}));  // A recipe that cannot work is refused before a cluster is started for it.
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  for (int index = 0; index < bundle.mods_size(); ++index)
    bundle.mutable_mods(index)->set_digest(TRY(client.put_blob(gathered.archives[index])));
  return see_start_through(client, gathered.request.name(), TRY(client.run(gathered.request)), arguments);
}

}  // namespace

Verb run_verb() {
  Verb verb{"run", "Serve a recipe, or replace the deployment that it started", run_parameters(), run};
  verb.parameters.push_back(detach_flag());
  verb.footer =
      "Arguments after -- go to the engine on every rank.\n"
      "Returns once a real completion has come back. Ctrl-C detaches; only `sparkd stop` stops.\n"
      "Example: sparkd run recipes/qwen.yaml --tp 2 -o max_model_len=32768 -- --enforce-eager";
  verb.takes_rest = true;
  return verb;
}

}  // namespace sparkd::cli
