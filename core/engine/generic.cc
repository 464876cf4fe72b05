#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

// Any server with an OpenAI-compatible API. sparkd adds nothing to its command but the user's arguments.
class Generic final : public Engine {
 public:
  Generic()
      : Engine({.id = "generic",
                .display_name = "generic",
                .runtimes = {"generic", "modular-max", "tokenary"},
                .model_flag = {"--model", "--model-path"},
                .multi_node = false,
                .takes_flags = false,
                .options = Options().add(Option::Kind::kValue, "port host api_key served_model_name")}) {}

  Result<Strings> generate(const std::string& /*model*/) const override {
    return bad_input("the recipe has no `command`, and sparkd cannot write one for this runtime",
                     "add the server's command line");
  }
};

}  // namespace

const Engine& generic() {
  static const Generic engine;
  return engine;
}

}  // namespace sparkd::core
