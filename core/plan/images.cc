#include "core/plan/images.h"

#include <re2/re2.h>

namespace sparkd::core {
namespace {

std::string stock_image(const Recipe& recipe, bool b12x) {
  const char* variant = b12x ? "-b12x" : "";
  return recipe.version_one ? fmt::format("eugr/spark-vllm{}:latest", variant)
                            : fmt::format("ghcr.io/spark-arena/dgx-vllm-eugr-nightly{}:latest", variant);
}

}  // namespace

bool needs_a_build(const Strings& arguments) {
  static const RE2 forcing(
      "--(use-wheels|exp(erimental)?-mxfp4|rebuild-.*|vllm-(ref|repo|source-dir)|flashinfer-ref|torch.*-version|"
      "gpu-arch|force-.*download|apply-.*-prs?)(=.*)?");
  return std::ranges::any_of(arguments, [](const std::string& it) { return RE2::FullMatch(it, forcing); });
}

Result<> check_image_name(const std::string& image) {
  static const RE2 name(R"(([\w.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?)");
  if (RE2::FullMatch(image, name) && !contains(image, "..")) return {};
  return bad_input(fmt::format("`{}` is not the name of an image", image),
                   "write it like vllm/vllm-openai:latest, or with @sha256: and 64 digits");
}

Strings trace_image(const Recipe& recipe, v1::Sandbox& sandbox) {
  const std::string& image = sandbox.image();
  const std::string name = image.ends_with(":latest") ? image.substr(0, image.rfind(':')) : image;
  // A recipe's build_args say nothing of an image that the user chose instead.
  Strings arguments = image == recipe.sandbox.image() ? recipe.build_arguments : Strings();
  if (name == "vllm-node-mxfp4" && !has(arguments, "--exp-mxfp4")) arguments.emplace_back("--exp-mxfp4");
  if (recipe.pull_as_named || contains(name, "/") || contains(name, "@") ||
      (!name.starts_with("vllm") && arguments.empty()))
    return {};

  const std::string stock = stock_image(recipe, name == "vllm-node-b12x" || has(arguments, "--exp-b12x"));
  if (needs_a_build(arguments)) {
    sandbox.set_image_advice("it is built from source: pass --build, or run `sparkd image build RECIPE`");
  } else if (has(Strings{"vllm-node", "vllm-node-tf5", "vllm-node-b12x"}, name) || !arguments.empty()) {
    sandbox.set_image_source(stock);
  } else {
    sandbox.set_image_advice(fmt::format(
        "it is the recipe's author's own build, so follow their notes; to try the stock image, pass --image {}",
        stock));
  }
  return arguments;
}

}  // namespace sparkd::core
