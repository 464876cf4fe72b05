// Reads how a recipe's image, or its Python environment, is built.
#include "core/recipe/sections.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

// Sends the file as a copy hook, and returns the argument that names it on the node.
Result<std::string> ship_file(Reader& config, const std::string& key, Recipe& recipe) {
  const Value file = TRY(config.word(key));
  if (file.is_null()) return "";
  Hook& hook = recipe.before.emplace_back();
  hook.step.set_kind(v1::Step::COPY);
  hook.copied = file;
  const std::string name = shell_quote(split(file.text, '/').back());
  return fmt::format(" -r \"$SPARKD_MODS\"/{0}/{0}", name);
}

Result<> add_python_environment(Reader& config, Recipe& recipe) {
  std::string wanted = TRY(ship_file(config, "requirements_file", recipe));
  wanted += TRY(ship_file(config, "pyproject", recipe));
  for (const std::string& requirement : TRY(config.texts("requirements"))) wanted += " " + shell_quote(requirement);
  if (const auto backend = TRY(config.text("torch_backend")); backend && !wanted.empty())
    wanted += " --torch-backend " + shell_quote(*backend);
  const std::string given = TRY(config.path("venv_path"));
  const std::string folder = given.empty() ? "\"${SPARKD_MODS%/*}\"/venv" : shell_path(given);
  const std::optional<std::string> python = TRY(config.text("python"));

  v1::Step& step = recipe.before.emplace_back().step;
  step.set_kind(v1::Step::SCRIPT);
  step.set_name("the uv-venv builder");
  step.set_text(
      fmt::format("uv venv --allow-existing{} {}", python ? " --python " + shell_quote(*python) : "", folder));
  if (!wanted.empty())
    *step.mutable_text() += fmt::format(" && uv pip install --python {}/bin/python{}", folder, wanted);
  recipe.prelude.push_back(fmt::format(". {}/bin/activate", folder));
  if (const std::string cuda = TRY(config.path("cuda_home")); !cuda.empty()) {
    recipe.prelude.push_back(fmt::format("export CUDA_HOME={0} PATH={0}/bin:\"$PATH\"", shell_path(cuda)));
  }
  return {};
}

}  // namespace

Result<> read_builder(Reader& top, Reader& runtime_config, Recipe& recipe) {
  const Strings nested = TRY(runtime_config.texts("build_args"));
  for (const std::string& text : top.value("build_args") != nullptr ? TRY(top.texts("build_args")) : nested) {
    for (std::string& word : words_of(text)) recipe.build_arguments.push_back(std::move(word));
  }
  const std::string builder = lower(TRY(top.text("builder")).value_or("eugr"));
  recipe.pull_as_named = TRY(top.flag("pull_image")).value_or(false) || builder == "docker-pull";
  Reader config = TRY(top.map("builder_config"));
  recipe.build_branch = TRY(config.text("branch")).value_or("");
  config.warn_unsupported({"rebuild"}, "`sparkd image build RECIPE` builds the image anew");
  if (builder == "uv-venv") {
    TRY(add_python_environment(config, recipe));
  } else if (builder != "eugr" && builder != "docker-pull") {
    top.warn_unsupported({"builder"}, "sparkd knows eugr, docker-pull and uv-venv");
  }
  return config.finish();
}

}  // namespace sparkd::core
