#include "cli/sources/trust.h"

#include "cli/input/prompt.h"
#include "cli/output/plan_text.h"
#include "cli/output/terminal.h"
#include "core/model/secrets.h"
#include "core/plan/build.h"
#include "core/plan/images.h"
#include "core/recipe/recipe.h"
#include "core/shell/scan.h"
#include "platform/archive.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

constexpr const char* kNeedsConsent = "running it needs your consent";

std::string mod_text(const v1::Blob& mod, const std::string& archive) {
  platform::Tree tree = platform::unpack(archive).value_or(platform::Tree());
  return fmt::format("\nThe mod {} has {}. Its run.sh:\n{}", mod.name(), core::count_of(tree.size(), "file"),
                     indented(tree["run.sh"].content));
}

Result<std::string> what_would_run(const LoadedBundle& loaded) {
  const v1::Bundle& bundle = loaded.request.bundle();
  std::string text = plan_text(TRY(plan_for_ideal_sparks(loaded)), loaded.resolved.client_hooks, true);
  if (core::needs_a_build(loaded.resolved.build_arguments))
    text += fmt::format(
        "\nIts image is built with: {} {}{}", core::kBuildScript, core::join(loaded.resolved.build_arguments, " "),
        loaded.resolved.build_branch.empty() ? "" : ", from the branch " + loaded.resolved.build_branch);
  for (const v1::Blob& mod : bundle.mods()) {
    // One that the controller has already is not read again.
    if (loaded.blobs.contains(mod.digest())) text += mod_text(mod, loaded.blobs.at(mod.digest()));
  }
  for (const core::Override& entry : TRY(core::parse_recipe(bundle)).overrides) {
    text += fmt::format("\nWhere {} holds, the recipe sets:", core::python_text(entry.when));
    if (!entry.image.empty()) text += "\n  container: " + entry.image;
    for (const core::Members* members : {&entry.defaults, &entry.env}) {
      for (const auto& [key, value] : *members) text += fmt::format("\n  {}: {}", key, core::python_text(value));
    }
  }
  // Only the user's own secrets are masked. The recipe could hide code behind a name such as X_TOKEN.
  core::Strings arguments(bundle.options().args().begin(), bundle.options().args().end());
  for (const v1::Setting& setting : bundle.options().overrides())
    arguments.push_back(setting.key() + "=" + setting.value());
  for (std::string& word : arguments) word = core::shell_quote(word);
  return core::Masker(core::join(arguments, " "), bundle.options().env())(text);
}

std::string consent_code(const LoadedBundle& loaded) {
  const v1::Bundle& bundle = loaded.request.bundle();
  std::string hashes;
  for (const v1::Document& document : bundle.recipe()) hashes += platform::sha256_hex(document.text());
  for (const auto* blobs : {&bundle.mods(), &bundle.copies()}) {
    for (const v1::Blob& blob : *blobs) hashes += blob.digest();
  }
  return platform::sha256_hex(hashes).substr(0, 32);
}

Result<> ask_for_consent(const core::Strings& untrusted, const std::string& text, const std::string& cause,
                         const std::string& other_way) {
  const std::string sources = core::join(untrusted, ", ");
  note(fmt::format("You have not trusted {}. This is what would run, as root, on a Spark:\n\n{}\n", sources, text));
  const std::string remedy = fmt::format(
      "read what it runs, above, and pass --trust{}; `sparkd registry add --trust` trusts a whole registry", other_way);
  if (!has_terminal()) return bad_input(cause, remedy, sources);
  if (confirm("Run it?")) return {};
  return bad_input("you did not consent, so nothing was run", remedy, sources);
}

}  // namespace

Result<> confirm_untrusted(const LoadedBundle& loaded, bool trust, const std::optional<std::string>& consent) {
  if (loaded.untrusted.empty() || trust) return {};
  const std::string code = consent_code(loaded);
  if (consent == code) return {};
  return ask_for_consent(loaded.untrusted, TRY(what_would_run(loaded)),
                         consent.value_or("").empty() ? kNeedsConsent : "it has changed since you consented",
                         consent ? fmt::format(", or --consent {} to run it only if it has not changed", code) : "");
}

Result<> confirm_source(const core::Strings& untrusted, const std::string& text) {
  return ask_for_consent(untrusted, text, kNeedsConsent, "");
}

}  // namespace sparkd::cli
