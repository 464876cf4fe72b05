#include "core/paste/paste.h"

#include <re2/re2.h>

#include "core/engine/program.h"
#include "core/model/names.h"
#include "core/paste/compose.h"
#include "core/paste/docker_run.h"
#include "core/paste/llama_swap.h"
#include "core/paste/members.h"
#include "core/paste/recipe_writer.h"
#include "core/paste/script.h"
#include "core/recipe/encoding.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"
#include "core/shell/repair.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {
namespace {

using Entries = std::vector<const Listing::Entry*>;

Result<std::optional<Listing>> listing_in(const v1::Document& document, const Surroundings& around) {
  static const RE2 yaml_key("(?m)^(?:model|command|container|include|runtime|services|models|deployments):",
                            RE2::Latin1);
  const Result<Value> root = parse_yaml(document.text(), document.source(), YamlDialect::kGo);
  const auto has_key = [&](const std::string& key) { return root && root->find(key) != nullptr; };
  if (std::ranges::any_of(words_of("model command container runtime defaults deployments"), has_key))
    return std::nullopt;
  if (root && is_compose_file(*root)) return TRY(read_compose(*root, around));
  if (root && is_llama_swap_file(*root)) return TRY(read_llama_swap(*root, around));
  const bool is_script = document.text().starts_with("#!");
  if (!is_script && RE2::PartialMatch(document.text(), yaml_key)) return std::nullopt;
  if (document.text().size() <= kMaxYamlBytes && (is_script || mentions_docker_run(document.text()))) {
    Listing listing = TRY(read_script(TRY(decode_text(document.text(), document.source())), document.source(), around));
    if (around.file.empty()) listing.kind = "docker run line";
    if (!listing.entries.empty()) return listing;
  }
  if (!is_script || root.value_or(Value()).kind == Value::Kind::kMap) return std::nullopt;
  return bad_input(
      "the script reaches no `docker run` when it is called with no arguments",
      "give sparkd that line; if the script starts the engine itself, use --image IMAGE --launch-script FILE",
      document.source());
}

// Returns whether the container is a further rank of another, which sparkd starts by itself.
bool is_further_rank(const Listing::Entry& entry) {
  static const RE2 worker(R"(--headless|--node[-_]rank[= ]+0*[1-9])", RE2::Latin1);
  return entry.container && RE2::PartialMatch(join(entry.container->entrypoint.value_or(Strings()), " ") + " " +
                                                  join(entry.container->command, " "),
                                              worker);
}

Entries likeliest(const Listing& listing) {
  const auto rank = [](const Listing::Entry& it) {
    return std::tuple(it.likelihood != Likelihood::kNone, !is_further_rank(it), it.likelihood, it.active);
  };
  Entries best;
  for (const Listing::Entry& entry : listing.entries) {
    // Whoever gives a single line with a command means that command.
    const bool is_meant = listing.noun == "container" && listing.entries.size() == 1 && entry.container &&
                          (!entry.container->command.empty() || entry.container->entrypoint);
    if (entry.likelihood == Likelihood::kNone && !is_meant) continue;
    if (!best.empty() && rank(entry) > rank(*best.front())) best.clear();
    if (best.empty() || rank(entry) == rank(*best.front())) best.push_back(&entry);
  }
  return best;
}

Result<Entries> choose_entries(const Listing& listing, const std::string& source, const std::string& part,
                               Parts parts) {
  Strings names;
  for (const Listing::Entry& entry : listing.entries) {
    if (entry.name == part && !part.empty()) return Entries{&entry};
    names.push_back(entry.name);
  }
  std::string reasons;
  for (const Note& note : listing.notes) {
    if (note.subject == part || (names.empty() && contains(note.reason, "cmd"))) reasons = ": " + note.reason;
  }
  if (!part.empty())
    return bad_input(
        fmt::format("there is no {} `{}` to run{}{}", listing.noun, part, reasons, did_you_mean(part, names)),
        "use one of " + join(names, ", "), source);
  Entries best = likeliest(listing);
  if (best.size() == 1 || (parts == Parts::kAll && (best.empty() ? !listing.aliases.empty() : best.front()->active)))
    return best;
  for (const Listing::Entry& entry : best.empty() ? listing.entries : std::vector<Listing::Entry>())
    TRY(entry.container);
  if (best.empty())
    return bad_input(
        fmt::format("sparkd finds no engine in this {}{}", listing.kind, reasons),
        names.empty() || listing.noun == "container"
            ? "add the command that starts one"
            : fmt::format("if one {} has OpenAI's API, name it, as in {}#{}", listing.noun, source, names[0]),
        source);
  names.clear();
  for (const Listing::Entry* entry : best) names.push_back(entry->name);
  return bad_input(
      fmt::format("this {} has several engines: {}", listing.kind, join(names, ", ")),
      fmt::format("name one, as in {}, or {}", shell_quote(source + "#" + names.front()),
                  best.front()->active ? fmt::format("run them all with `sparkd apply -f {}`", shell_quote(source))
                                       : "set COMPOSE_PROFILES"),
      source);
}

std::string file_stem(const std::string& source) {
  const std::string file = split(source, '/').back();
  return file.substr(0, file.rfind('.'));
}

// A file's stem names its deployment, unless it says nothing or is that of several.
std::string deployment_name(const Listing& listing, const Listing::Entry& entry, const std::string& source,
                            const WrittenRecipe& recipe, bool is_alone) {
  const Strings given = entry.container->values("name");
  const std::string own = given.empty() ? "" : entry.container->variables.settled(given.back()).value_or("");
  const std::string model = split(recipe.model.substr(0, recipe.model.find_last_not_of('/') + 1), '/').back();
  const bool has_stem = is_alone && listing.kind != "docker run line" && !is_usual_compose_name(source);
  for (const std::string& name : {listing.noun == "model" ? entry.name : "", has_stem ? file_stem(source) : "", own,
                                  listing.noun == "service" ? entry.name : model,
                                  split(split(entry.container->image, '/').back(), ':').front()}) {
    if (!name_from(name).empty()) return name_from(name);
  }
  return "model";
}

// Returns one line for each reason.
Strings lines_of(const Notes& notes) {
  std::vector<std::pair<std::string, Strings>> reasons;
  for (const Note& note : notes) {
    if (!note.warns) continue;
    auto found = std::ranges::find_if(reasons, [&](const auto& it) { return it.first == note.reason; });
    if (found == reasons.end()) found = reasons.insert(found, {note.reason, {}});
    if (!has(found->second, note.subject)) found->second.push_back(note.subject);
  }
  Strings lines;
  for (const auto& [reason, subjects] : reasons) lines.push_back(printable(join(subjects, ", ") + ": " + reason));
  return lines;
}

// What several entries have in common is said once.
Strings warnings_of(const std::string& source, const Notes& shared,
                    const std::vector<std::pair<std::string, Notes>>& own) {
  std::vector<std::pair<std::string, Strings>> lines;
  for (const auto& [name, notes] : own) {
    for (const std::string& line : lines_of(notes)) {
      auto found = std::ranges::find_if(lines, [&](const auto& it) { return it.first == line; });
      if (found == lines.end()) found = lines.insert(found, {line, {}});
      found->second.push_back(name);
    }
  }
  Strings warnings;
  for (const auto& [line, names] : lines)
    warnings.push_back(fmt::format("{}{}: {}", source, names.size() == own.size() ? "" : "#" + join(names, ","), line));
  for (const std::string& line : lines_of(shared)) warnings.push_back(fmt::format("{}: {}", source, line));
  return warnings;
}

void add_aliases_of(const Listing& listing, Pasted& pasted) {
  for (v1::Alias alias : listing.aliases) {
    const auto recipe = std::ranges::find(pasted.recipes, alias.model(), &PastedRecipe::part);
    if (alias.url().empty() && recipe == pasted.recipes.end()) continue;
    if (alias.url().empty()) alias.set_model(recipe->name);
    if (!alias.url().empty() || alias.name() != alias.model() || !alias.forced().empty())
      pasted.aliases.push_back(alias);
  }
}

Notes notes_on_the_rest(const Listing& listing, const Entries& chosen) {
  Notes notes = listing.notes;
  for (const Listing::Entry& entry : listing.entries) {
    if (has(chosen, &entry) || listing.noun == "model") continue;
    notes.push_back({fmt::format("the {} {}", listing.noun, entry.name),
                     is_further_rank(entry)                  ? "left out, since sparkd starts the other ranks itself"
                     : entry.likelihood == Likelihood::kNone ? "left out, since sparkd runs only the engine"
                                                             : "left out; FILE#NAME runs such a one"});
  }
  return notes;
}

Result<Pasted> convert(const Listing& listing, const std::string& source, const std::string& part, Parts parts,
                       const v1::Bundle& base) {
  const Entries chosen = TRY(choose_entries(listing, source, part, parts));
  const bool is_alone = std::ranges::count_if(listing.entries, [&](const Listing::Entry& it) {
                          return has(chosen, &it) || (it.likelihood != Likelihood::kNone && !is_further_rank(it));
                        }) == 1;
  Notes shared = notes_on_the_rest(listing, chosen);
  Pasted pasted;
  std::vector<std::pair<std::string, Notes>> own;
  for (const Listing::Entry* entry : chosen) {
    const WrittenRecipe written = TRY(write_recipe(TRY(entry->container), base));
    PastedRecipe recipe{is_alone && part.empty() && listing.noun != "model" ? "" : entry->name};
    const std::string name = deployment_name(listing, *entry, source, written, is_alone);
    recipe.name = name;
    // No name may be taken from a model that has it as its own.
    const auto is_taken = [&] {
      return std::ranges::count(pasted.recipes, recipe.name, &PastedRecipe::name) > 0 ||
             (recipe.name != entry->name && std::ranges::count(listing.aliases, recipe.name, &v1::Alias::name) > 0 &&
              std::ranges::find(listing.aliases, recipe.name, &v1::Alias::name)->model() != entry->name);
    };
    for (int number = 2; is_taken(); ++number)
      recipe.name = fmt::format("{}-{}", name.substr(0, kMaxNameLength - 4), number);
    recipe.document.set_source(fmt::format("{}{} as a recipe", source, recipe.part.empty() ? "" : "#" + recipe.part));
    recipe.document.set_text(written.text);
    recipe.origin.set_summary(
        "The recipe is made from " +
        (listing.noun == "container" && is_alone
             ? (listing.kind == "script" ? "the docker run line in " + source : "a docker run line")
             : fmt::format("the {} {} of the {} {}", listing.noun, entry->name, listing.kind, source)));
    for (const Notes* notes : {&written.notes, &std::as_const(shared)}) {
      for (const Note& note : *notes) {
        v1::Setting& choice = *recipe.origin.add_choices();
        choice.set_key(printable(note.subject));
        choice.set_value(printable(note.reason));
      }
    }
    recipe.secrets = written.secrets;
    recipe.preloads = entry->container->preloads;
    pasted.recipes.push_back(std::move(recipe));
    own.emplace_back(entry->name, written.notes);
  }
  add_aliases_of(listing, pasted);
  for (const v1::Alias& alias : parts == Parts::kOne ? std::exchange(pasted.aliases, {}) : std::vector<v1::Alias>())
    shared.push_back({"the alias " + alias.name(), "left out, since only `sparkd apply` sets aliases"});
  pasted.warnings = warnings_of(source, shared, own);
  return pasted;
}

Strings values_in(const Statement& statement) {
  Strings words;
  for (const Word& word : statement) words.push_back(word.value);
  return words;
}

}  // namespace

bool is_docker_run(const std::string& text) {
  static const RE2 start(
      R"((?m)(?:^|[;&\s])(?:/\S*/)?(?:docker|podman|nvidia-docker|nerdctl)\s[\s\\]*(?:container\s+)?run\s)",
      RE2::Latin1);
  return mentions_docker_run(text) && RE2::PartialMatch(text, start);
}

bool is_docker_run(const Strings& words) {
  return find_docker_verb(words, "run").has_value();
}

Result<std::optional<Pasted>> read_pasted(const v1::Document& document, const Surroundings& around,
                                          const std::string& part, Parts parts) {
  const std::optional<Listing> listing = TRY(listing_in(document, around));
  if (!listing) return std::nullopt;
  return TRY(convert(*listing, document.source(), part, parts, {}));
}

Result<std::optional<Pasted>> read_docker_command(const v1::Bundle& recipes, Surroundings around) {
  const Value root = TRY(merge_documents(recipes));
  const Value& command = child(root, "command");
  if (!command.is_scalar() || !mentions_docker_run(command.text) || lower(child(root, "executor").text) == "local")
    return std::nullopt;
  // A command that starts an engine itself has some other use for Docker.
  const Unwrapped whole = unwrap_shells(repair_continuations(command.text), starts_an_engine);
  for (const Statement& it : scan_shell(whole.text).value_or(Script()).statements) {
    if (starts_an_engine(it) && !find_docker_verb(values_in(it), "exec") &&
        !mentions_docker_run(join(values_in(it), " ")))
      return std::nullopt;
  }
  // A recipe never sees the variables of the client's shell.
  std::erase_if(around.variables, [](const auto& it) { return it.first != "HOME"; });
  for (const Value& it : child(root, "env").items) {
    if (it.is_scalar() && !it.is_null() && it.text.find_first_of("${") == std::string::npos)
      around.variables[it.key] = it.text;
  }
  const Listing listing = TRY(read_script(command.text, command.place() + ", command", around, true));
  if (listing.entries.empty()) return std::nullopt;
  return TRY(convert(listing, recipes.recipe(0).source(), "", Parts::kOne, recipes));
}

}  // namespace sparkd::core
