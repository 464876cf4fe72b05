#include "cli/output/plan_text.h"
#include "cli/sources/bundle.h"
#include "cli/sources/catalog.h"
#include "cli/sources/recipes.h"
#include "cli/sources/registry_store.h"
#include "cli/verbs/verbs.h"
#include "core/model/secrets.h"
#include "core/recipe/encoding.h"
#include "core/recipe/include.h"
#include "core/recipe/json.h"
#include "core/recipe/yaml.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

struct SearchOptions : JsonOptions {
  List words = positionals("WORD", "In any letter case");
  Flag all = flag("--all", "Hidden registries too");
};

struct ListRecipesOptions : SearchOptions {
  ListRecipesOptions() { omit({&words}); }
};

struct ShowRecipeOptions : JsonOptions {
  Text recipe = required("RECIPE", "As for `sparkd run`");
};

struct LintOptions : JsonOptions {
  List recipes = positionals("RECIPE", "A recipe, or a folder of them");
  Flag strict = flag("--strict", "Fail on warnings too");
};

Result<> search(const SearchOptions& options) {
  constexpr size_t kMaxDescriptionLength = 70;
  std::vector<RecipeRow> rows = TRY(all_recipes(options.all));
  for (const std::string& word : options.words) {
    std::erase_if(rows, [&](const RecipeRow& it) {
      return !core::contains(core::lower(core::join({it.name, it.model, it.runtime, it.description}, "\n")),
                             core::lower(word));
    });
  }
  std::vector<core::Strings> lines{{"RECIPE", "MODEL", "DESCRIPTION"}};
  for (const RecipeRow& row : rows)
    lines.push_back({row.name, row.model, fmt::format("{:.{}}", row.description, kMaxDescriptionLength)});
  return print_result(
      rows, options.json,
      rows.empty() ? "No recipe was found. `sparkd registry add official` adds sparkrun's." : table(lines));
}

Result<> list_recipes(const ListRecipesOptions& options) {
  return search(options);
}

Result<> show_recipe(const ShowRecipeOptions& options) {
  const std::vector<RecipeFile> chain = TRY(load_recipe(options.recipe));
  std::vector<v1::Document> documents;
  for (const RecipeFile& recipe : chain) {
    documents.push_back(recipe.document);
    // Only yaml-cpp reads UTF-16, so such a recipe is shown as JSON, which is YAML too.
    const v1::Document& saved = recipe.document;
    const core::Value parsed = TRY(core::parse_yaml(saved.text(), saved.source()));
    documents.back().set_text(core::Masker(recipe.secrets)(
        core::decode_text(saved.text(), saved.source()).value_or(core::json_text(parsed))));
  }
  if (options.json)
    return print_json_result(row_of(documents.front().source(), documents.front().text()),
                             std::ranges::all_of(chain, &RecipeFile::trusted), documents);
  for (const v1::Document& document : documents) {
    print(fmt::format("{}# {}\n{}", &document == documents.data() ? "" : "---\n", document.source(),
                      core::trim(document.text())));
  }
  return {};
}

LintRow lint_one(const std::string& reference) {
  const Result<LoadedBundle> loaded = load_bundle({reference}, ModFiles::kPack);
  const Result<v1::PlanReply> plan = loaded.and_then(plan_for_ideal_sparks);
  if (!plan) return {reference, {}, plan.error()};
  LintRow row{reference, {plan->plan().warnings().begin(), plan->plan().warnings().end()}};
  if (!plan->launch().sandbox().image_advice().empty()) row.warnings.push_back(image_note(plan->launch().sandbox()));
  return row;
}

Result<> lint(const LintOptions& options) {
  std::vector<LintRow> rows;
  for (const std::string& given : options.recipes) {
    if (!platform::is_folder(given)) rows.push_back(lint_one(given));
    for (const Path& file : recipe_files(given)) rows.push_back(lint_one(given / file));
  }
  if (rows.empty()) return bad_input("no recipe was given", "name recipes, or folders that hold some");
  if (options.json) print_json(rows);
  for (const LintRow& row : options.json ? std::vector<LintRow>() : rows) {
    print(fmt::format("{}: {}", row.recipe,
                      row.error              ? "error: " + describe(*row.error)
                      : row.warnings.empty() ? "ok"
                                             : core::count_of(row.warnings.size(), "warning")));
    for (const std::string& warning : row.warnings) print("  " + warning);
  }
  const auto failed = std::ranges::count_if(
      rows, [&](const LintRow& it) { return it.error || (options.strict && !it.warnings.empty()); });
  if (failed > 0)
    return bad_input(fmt::format("{} of {} did not pass", failed, core::count_of(rows.size(), "recipe")),
                     "mend what is listed");
  return {};
}

}  // namespace

Verb recipe_verb() {
  return verb_group("recipe", "Find, read and check recipes",
                    {{"list", "List the recipes of the registries and of ./recipes", list_recipes},
                     {"search", "List those whose name, model or description holds every word", search},
                     {"show", "Print a recipe and those that it includes", show_recipe},
                     {"lint", "Plan recipes and check their mods, with no cluster", lint}});
}

}  // namespace sparkd::cli
