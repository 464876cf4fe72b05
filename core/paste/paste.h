#pragma once

#include "core/paste/variables.h"
#include "sparkd/v1/gateway.pb.h"
#include "sparkd/v1/model.pb.h"

// Turns what people paste into recipes: a `docker run` line, a script with one, a Compose file, or llama-swap's
// configuration. Pure, but for the files that Surroundings reads; any thread.
namespace sparkd::core {

struct PastedRecipe {
  std::string part;  // The service, the model or the container, if the source has several.
  std::string name;  // For the deployment.
  v1::Document document;
  v1::Origin origin;
  Strings secrets;        // The values in the document that are not to be shown.
  bool preloads = false;  // It is to start at once, even if it loads on demand.
};

struct Pasted {
  std::vector<PastedRecipe> recipes;
  std::vector<v1::Alias> aliases;
  Strings warnings;  // Of all that is not carried over.
};

enum class Parts : unsigned char { kOne, kAll };

// Returns whether the text is a script of one or more lines that calls `docker run`.
bool is_docker_run(const std::string& text);
bool is_docker_run(const Strings& words);

// Returns nothing for a recipe, a cluster file or any other text. If `part` is empty, the source's engines are taken.
Result<std::optional<Pasted>> read_pasted(const v1::Document& document, const Surroundings& around,
                                          const std::string& part, Parts parts);

// Returns a recipe to lay over these, if their command is a `docker run`.
Result<std::optional<Pasted>> read_docker_command(const v1::Bundle& recipes, Surroundings around);

}  // namespace sparkd::core
