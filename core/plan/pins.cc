#include "core/plan/pins.h"

#include "core/engine/registry.h"
#include "core/plan/models.h"

namespace sparkd::core {

Result<v1::Launch> with_model_commit(v1::Launch launch, const std::string& commit) {
  if (commit.empty() || served_model(launch) == nullptr) return launch;
  const Engine& engine = *TRY(find_engine(launch.engine()));
  v1::Model& model = *launch.mutable_models(0);
  Command command = TRY(engine.parse(launch.command()));
  if (engine.hides_revision(command, model)) return launch;
  model.set_revision(commit);
  if (!command.recognised() || !engine.word_for(command, model)) return launch;
  const Option* option = engine.traits.options.find("model_revision");
  if (option != nullptr && !model.gguf()) {
    command.set(option->flag, {commit});
    launch.set_command(command.text());
  } else {
    model.set_required(true);  // Only the snapshot's own path can pin the model.
  }
  return launch;
}

}  // namespace sparkd::core
