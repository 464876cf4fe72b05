#include "cli/sources/recipes.h"

#include "cli/input/user_files.h"
#include "cli/sources/pasted.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"
#include "core/text/text.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

struct Lookup {
  std::optional<RecipeFile> found;
  std::string hint;  // Names a recipe with a similar name, if none was found.
};

Lookup as_lookup(RecipeFile recipe) {
  return {std::move(recipe)};
}

struct RecipeMatch {
  Registry registry;
  Path relative;
};

std::optional<Path> with_ending(const Path& path) {
  for (const char* ending : {"", ".yaml", ".yml"}) {
    Path file = path.native() + ending;
    if (platform::exists(file) && !platform::is_folder(file)) return file;
  }
  return std::nullopt;
}

Result<RecipeFile> read(const Path& file, const std::optional<Registry>& registry) {
  RecipeFile recipe{{}, file, registry};
  const std::string source = registry
                                 ? "@" + registry->name + "/" +
                                       file.lexically_normal()
                                           .lexically_relative((registry->root / registry->recipes).lexically_normal())
                                           .native()
                                 : file.native();
  if (registry && !is_inside(file, registry->root))
    return bad_input("the file is a link out of its registry", "ask the registry's owner to mend it", source);
  const Result<std::string> text = platform::read_file(file, core::kMaxYamlBytes);
  if (!text) return bad_input(text.error().cause, text.error().remedy, source);
  recipe.document.set_source(source);
  recipe.document.set_text(*text);
  recipe.origin.set_reference(registry ? source : lasting_path(file));
  return recipe;
}

Result<RecipeFile> download(const std::string& url, const std::string& source) {
  RecipeFile recipe;
  recipe.document.set_source(source);
  recipe.document.set_text(TRY(download_recipe(url)));
  recipe.origin.set_reference(is_url(source) ? url : source);
  return recipe;
}

// Finds the file at exactly that path, or else a file of that name in any folder.
Result<Lookup> find_in(const Registries& registries, const std::string& name, const std::string& reference) {
  std::vector<RecipeMatch> exact;
  std::vector<RecipeMatch> deeper;
  core::Strings stems;
  for (const Registry& registry : registries) {
    for (const Path& file : recipe_files(registry.root / registry.recipes)) {
      stems.push_back(file.stem());
      if (file == name || file.parent_path() / file.stem() == name) exact.push_back({registry, file});
      if (file.filename() == name || file.stem() == name) deeper.push_back({registry, file});
    }
  }
  const std::vector<RecipeMatch>& matches = exact.empty() ? deeper : exact;
  if (matches.size() == 1)
    return read(matches[0].registry.root / matches[0].registry.recipes / matches[0].relative, matches[0].registry)
        .map(as_lookup);
  if (matches.empty()) return Lookup{.hint = core::did_you_mean(name, stems)};
  core::Strings choices;
  for (const RecipeMatch& match : matches) choices.push_back(reference_to(match.registry, match.relative));
  return bad_input("several recipes have this name", "use one of " + core::join(choices, ", "), reference);
}

Result<Lookup> look_up(const std::string& reference) {
  if (is_url(reference)) return download(reference, without_credentials(reference)).map(as_lookup);
  if (const size_t slash = reference.find('/'); reference.starts_with('@') && slash != std::string::npos) {
    const std::string registry = reference.substr(1, slash - 1);
    const std::string name = reference.substr(slash + 1);
    if (registry == "spark-arena")
      return download(fmt::format("https://spark-arena.com/api/recipes/{}/raw", name), reference).map(as_lookup);
    Registry opened = TRY(open_registry(registry));
    return find_in({std::move(opened)}, name, reference);
  }
  for (const char* folder : {"", "recipes"}) {
    if (const auto file = with_ending(Path(folder) / reference)) return read(*file, std::nullopt).map(as_lookup);
  }
  Registries registries = TRY(load_registries());
  std::erase_if(registries, [](const Registry& it) { return !it.visible; });
  Lookup lookup = TRY(find_in(registries, reference, reference));
  // The recipes that come with sparkd are the last resort, so that an upgrade never changes what a name means.
  for (const char* folder : {"", "recipes"}) {
    const auto file = with_ending(platform::shipped_folder() / folder / reference);
    if (!lookup.found && file && is_inside(*file, platform::shipped_folder() / "recipes"))
      return read(*file, std::nullopt).map(as_lookup);
  }
  return lookup;
}

Result<RecipeFile> locate(const std::string& reference) {
  Lookup lookup = TRY(look_up(reference));
  if (lookup.found) return *std::move(lookup.found);
  return bad_input(
      "there is no such recipe" + lookup.hint,
      "give the path of its YAML file, or see `sparkd recipe list`; `sparkd registry update` fetches new recipes, "
      "and `sparkd registry add official` adds sparkrun's",
      reference);
}

Result<RecipeFile> locate_base(const RecipeFile& child, const core::Value& include) {
  if (include.text.starts_with('@')) return locate(include.text);
  if (child.file.empty())
    return bad_input("a recipe from a URL has no files beside it to include", "it can include @REGISTRY/NAME",
                     include.place());
  if (core::contains(include.text, "/"))
    return bad_input(fmt::format("`{}` cannot be included", include.text),
                     "name a recipe in the same folder, or @REGISTRY/NAME", include.place());
  const std::optional<Path> file = with_ending(child.file.parent_path() / include.text);
  if (!file)
    return bad_input(fmt::format("there is no recipe `{}` beside this one", include.text),
                     "put it there, or correct the name", include.place());
  return read(*file, child.registry);
}

}  // namespace

Result<std::vector<RecipeFile>> load_recipe(const std::string& reference) {
  const bool is_line = core::is_docker_run(reference) && !platform::exists(split_part(reference).first);
  const auto [path, part] = is_line ? std::pair(reference, std::string()) : split_part(reference);
  RecipeFile file = is_line ? typed_line(reference) : TRY(locate(path));
  if (const std::optional<core::Pasted> pasted = TRY(read_pasted_file(file, part, core::Parts::kOne)))
    return std::vector{recipe_of_part(file, pasted->recipes.front(), pasted->warnings)};
  if (is_line) return bad_input("the text reaches no `docker run`", "give that line alone");
  if (!part.empty() && !is_url(path))
    return bad_input(fmt::format("a recipe has no part `{}`", part), "leave out what follows the #", path);
  return with_includes(std::move(file));
}

Result<std::vector<RecipeFile>> with_includes(RecipeFile recipe) {
  std::vector<RecipeFile> chain;
  chain.push_back(std::move(recipe));
  core::Strings sources{chain.back().document.source()};
  while (const std::optional<core::Value> include = TRY(core::included_by(chain.back().document))) {
    RecipeFile base = TRY(locate_base(chain.back(), *include));
    const bool cycle = core::has(sources, base.document.source());
    sources.push_back(base.document.source());
    if (cycle || std::ssize(chain) > core::kMaxIncludeDepth) {
      return bad_input(fmt::format("recipes include each other {}: {}",
                                   cycle ? "in a cycle" : fmt::format("more than {} deep", core::kMaxIncludeDepth),
                                   core::join(sources, " -> ")),
                       "take one `include` out", include->place());
    }
    chain.push_back(std::move(base));
  }
  TRY(take_docker_command(chain));
  return chain;
}

std::optional<std::string> unknown_recipe_hint(const std::string& reference) {
  const Result<Lookup> lookup = look_up(reference);
  return lookup && !lookup->found ? std::optional(lookup->hint) : std::nullopt;
}

std::string lasting_path(const Path& path) {
  std::error_code ignored;
  const std::string whole = original_path(path);
  const bool is_stream = whole == "/dev/stdin" || whole.starts_with("/dev/fd/") || whole.starts_with("/proc/");
  return is_stream || std::filesystem::is_fifo(path, ignored) ? "" : core::replace_all(whole, "/./", "/");
}

std::string reference_to(const Registry& registry, const Path& relative) {
  return fmt::format("@{}/{}", registry.name, (relative.parent_path() / relative.stem()).native());
}

}  // namespace sparkd::cli
