#include "cli/sources/pasted.h"

#include "cli/input/user_files.h"
#include "cli/sources/remote.h"
#include "core/recipe/yaml.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<std::optional<std::string>> read_if_there(const std::string& path) {
  if (!platform::exists(path) || platform::is_folder(path)) return std::nullopt;
  return TRY(read_input(path, core::kMaxYamlBytes));
}

// What someone else has published gets no variable and no file of the user's, and its relative paths start at home.
core::Surroundings surroundings_of(const RecipeFile& file) {
  if (file.registry || !file.trusted()) return {.working_folder = "~"};
  std::error_code ignored;
  core::Surroundings around{.working_folder = std::filesystem::current_path(ignored), .read = read_if_there};
  if (!file.file.empty()) around.file = std::filesystem::absolute(file.file, ignored).lexically_normal();
  for (const std::string& pair : platform::environment())
    around.variables.emplace(pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1));
  return around;
}

// The console has neither the user's variables nor files such as .env, and would silently take their defaults.
template <typename Read>
Result<std::optional<core::Pasted>> read_in_surroundings(const RecipeFile& file, Read read) {
  Result<std::optional<core::Pasted>> pasted = read(surroundings_of(file));
  if (!reads_copies() || file.registry || !file.trusted() || !pasted || !*pasted) return pasted;
  return bad_input("a `docker run` line or a Compose file depends on your own variables and files",
                   "run it in a terminal; the console can then operate it", file.document.source());
}

}  // namespace

Result<std::optional<core::Pasted>> read_pasted_file(const RecipeFile& file, const std::string& part,
                                                     core::Parts parts) {
  return read_in_surroundings(
      file, [&](const auto& around) { return core::read_pasted(file.document, around, part, parts); });
}

RecipeFile recipe_of_part(RecipeFile file, const core::PastedRecipe& part, const core::Strings& warnings) {
  file.document = part.document;
  file.origin.MergeFrom(part.origin);
  if (!file.origin.reference().empty() && !part.part.empty()) file.origin.mutable_reference()->append("#" + part.part);
  file.warnings = warnings;
  file.name = part.name;
  file.secrets = part.secrets;
  return file;
}

RecipeFile typed_line(const std::string& line) {
  RecipeFile file;
  file.written = true;
  file.document.set_source("docker run");
  file.document.set_text(line);
  file.origin.set_reference(line);
  return file;
}

std::pair<std::string, std::string> split_part(const std::string& reference) {
  if (platform::exists(reference)) return {reference, ""};
  for (size_t mark = reference.find('#'); mark != std::string::npos; mark = reference.find('#', mark + 1)) {
    const std::string file = reference.substr(0, mark);
    if (platform::exists(file) || is_url(file) || file.starts_with('@')) return {file, reference.substr(mark + 1)};
  }
  return {reference, ""};
}

Result<> take_docker_command(std::vector<RecipeFile>& chain) {
  v1::Bundle bundle;
  for (const RecipeFile& it : chain) *bundle.add_recipe() = it.document;
  // The command may come from a recipe that is included.
  const auto foreign = std::ranges::find_if(chain, [](const RecipeFile& it) { return it.registry || !it.trusted(); });
  const std::optional<core::Pasted> pasted =
      TRY(read_in_surroundings(foreign != chain.end() ? *foreign : chain.front(),
                               [&](const auto& around) { return core::read_docker_command(bundle, around); }));
  if (!pasted) return {};
  RecipeFile over = recipe_of_part(chain.front(), pasted->recipes.front(), pasted->warnings);
  over.origin.set_reference(chain.front().origin.reference());
  over.written = true;  // The recipes below it ask for trust.
  chain.insert(chain.begin(), std::move(over));
  return {};
}

}  // namespace sparkd::cli
