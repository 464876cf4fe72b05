#include "core/paste/docker_calls.h"

#include "core/paste/docker_run.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {
namespace {

// Returns the program that a command starts with, looking into `bash -c`.
std::string first_program(Strings words) {
  Statement statement = statement_of(words);
  for (std::string& word : words) word = shell_quote(word);
  const std::string line = join(words, " ");
  const Script outer = scan_shell(line).value_or(Script());
  if (outer.statements.empty()) return "";
  if (const std::optional<ShellCall> call = shell_call(line, outer.statements.front())) {
    const Script inner = scan_shell(call->script).value_or(Script());
    if (!inner.statements.empty()) statement = inner.statements.front();
  }
  const auto program = std::ranges::find_if(statement, [](const Word& it) { return !contains(it.value, "="); });
  return program == statement.end() ? "" : program->value;
}

}  // namespace

void add_container(const DockerCall& call, const Surroundings& around, Listing& listing) {
  Container container(around);
  container.place = call.place;
  container.variables = call.variables;
  const Result<> read = at(call.place, read_docker_words(call.words, call.verb, around, call.folder, container));
  const Strings names = container.values("name");
  const std::string name = names.empty() ? "" : container.variables.settled(names.back()).value_or("");
  const Likelihood likelihood = read ? likelihood_of(container) : Likelihood::kCertain;
  const bool is_new = !name.empty() && std::ranges::count(listing.entries, name, &Listing::Entry::name) == 0;
  listing.entries.push_back(
      {is_new ? name : std::to_string(listing.entries.size() + 1), read.map([&] { return container; }), likelihood});
}

bool enter_container(const DockerCall& call, const Surroundings& around, Listing& listing) {
  Container inner(around);
  inner.variables = call.variables;
  if (!read_docker_words(call.words, call.verb, around, call.folder, inner)) return false;
  const auto entry = std::ranges::find(listing.entries, std::exchange(inner.image, ""), &Listing::Entry::name);
  if (entry == listing.entries.end() || !entry->container || entry->likelihood == Likelihood::kCertain ||
      likelihood_of(inner) != Likelihood::kCertain) {
    const std::string program = inner.variables.settled(first_program(inner.command)).value_or("");
    const Note note{fmt::format("docker exec … {}", program),
                    "left out; if the engine needs this step, put it in a mod, which runs before the engine starts"};
    if (!program.empty() && !has(listing.notes, note)) listing.notes.push_back(note);
    return !program.empty();
  }
  Container& outer = *entry->container;
  outer.entrypoint = Strings();
  outer.command = inner.command;
  outer.variables = inner.variables;
  outer.options.insert(outer.options.end(), inner.options.begin(), inner.options.end());
  outer.notes.push_back({"docker exec", "its command runs in place of the container's own", false});
  entry->likelihood = Likelihood::kCertain;
  return true;
}

}  // namespace sparkd::core
