#include "core/model/secrets.h"

#include <algorithm>

#include <re2/re2.h>

#include "core/shell/command.h"

namespace sparkd::core {
namespace {

using Variables = google::protobuf::RepeatedPtrField<v1::Variable>;

// Returns the values of secret flags and of assignments to secret variables, last in the text first. `$NAME` is no
// secret.
std::vector<Word> secret_words(const std::string& command) {
  const Flag flags{"--api-key", "--api-k[ey]", "--admin-a[pi-key]", "--hf-t[oken]", "--auth-token"};
  std::vector<Word> found;
  for (const Statement& statement : scan_shell(command).value_or(Script()).statements) {
    std::ranges::copy(flag_values(command, statement, flags), std::back_inserter(found));
    for (const Word& word : statement) {
      const std::string name = word.value.substr(0, word.value.find('='));
      if (name != word.value && is_variable_name(name) && is_secret_variable(name) &&
          command.compare(word.span.begin, name.size(), name) == 0) {
        found.push_back(
            {{word.span.begin + name.size() + 1, word.span.end}, word.value.substr(name.size() + 1), word.literal});
      }
    }
  }
  std::erase_if(found,
                [](const Word& word) { return word.value.empty() || (!word.literal && word.value.starts_with('$')); });
  std::ranges::sort(found, std::greater(), [](const Word& word) { return word.span.begin; });
  const auto repeated = std::ranges::unique(found, {}, [](const Word& word) { return word.span.end; });
  found.erase(repeated.begin(), repeated.end());
  return found;
}

// Collects the secrets of the command, and of the scripts that it hands to `bash -c`.
void add_secret_values(const std::string& command, int depth, Strings& values) {
  static const RE2 takes_script("-[a-z]*c");
  static const RE2 password(R"(://(?:[^\s/@:'"]*:)?([^\s/@'"$]{12,})@)", RE2::Latin1);
  for (const Word& word : secret_words(command)) values.push_back(word.value);
  re2::StringPiece rest(command);
  for (std::string value; RE2::FindAndConsume(&rest, password, &value);) values.push_back(value);
  for (const Statement& statement : scan_shell(command).value_or(Script()).statements) {
    for (size_t at = 1; at < statement.size() && depth > 0; ++at) {
      if (RE2::FullMatch(statement[at - 1].value, takes_script))
        add_secret_values(statement[at].value, depth - 1, values);
    }
  }
}

bool holds_secret(const v1::Variable& variable) {
  return (variable.secret() || is_secret_variable(variable.name())) && !variable.value().empty() &&
         !(variable.expand() && variable.value().starts_with('$'));
}

void mask(std::string& command) {
  for (const Word& word : secret_words(command)) {
    command.replace(word.span.begin, word.span.end - word.span.begin, shell_quote(kMask));
  }
}

// A secret may also have been put into another variable, or into a hook.
void mask(Variables& env, const Masker& masker) {
  for (v1::Variable& variable : env) variable.set_value(holds_secret(variable) ? kMask : masker(variable.value()));
}

void mask(google::protobuf::RepeatedPtrField<v1::Step>& steps, const Masker& masker) {
  for (v1::Step& step : steps) step.set_text(masker(step.text()));
}

std::string mask_ends(std::string text, const Strings& secrets) {
  constexpr size_t kMinPartLength = 8;
  for (const std::string_view secret : secrets) {
    for (size_t size = std::min(secret.size(), text.size()); size >= kMinPartLength; --size) {
      if (text.starts_with(secret.substr(secret.size() - size))) text.replace(0, size, kMask);
      if (text.ends_with(secret.substr(0, size))) text.replace(text.size() - size, size, kMask);
    }
  }
  return text;
}

}  // namespace

bool is_secret_variable(std::string_view name) {
  static const RE2 secret(
      "(^|_)(token|apikey|(api|access|private|auth|license)_key|credentials?)$|(^|_)(secret|password|passwd)(_|$)");
  const std::string small = lower(name);
  return RE2::PartialMatch(small, secret) && !small.ends_with("per_token");
}

v1::Launch masked(v1::Launch launch) {
  const Masker masker(launch.command(), launch.env());
  mask(*launch.mutable_command());
  mask(*launch.mutable_env(), masker);
  mask(*launch.mutable_before(), masker);
  mask(*launch.mutable_after(), masker);
  return launch;
}

v1::Plan masked(v1::Plan plan) {
  const Masker masker(plan);
  for (v1::RankPlan& rank : *plan.mutable_ranks()) {
    v1::Release& release = *rank.mutable_release();
    mask(*release.mutable_command());
    mask(*release.mutable_cached_command());
    mask(*release.mutable_env(), masker);
    mask(*release.mutable_after(), masker);
    mask(*rank.mutable_spec()->mutable_env(), masker);
    mask(*rank.mutable_spec()->mutable_steps(), masker);
    if (release.has_probe()) release.mutable_probe()->clear_bearer_token();
  }
  return plan;
}

// The first rank has every secret.
Masker::Masker(const v1::Plan& plan) {
  if (!plan.ranks().empty()) *this = Masker(plan.ranks(0).release().command(), plan.ranks(0).release().env());
}

Masker::Masker(const Strings& secrets) {
  for (const std::string& secret : secrets) std::ranges::copy(split(secret, '\n'), std::back_inserter(secrets_));
  std::erase_if(secrets_, [](const std::string& secret) { return secret.size() < kMinSecretLength; });
  std::ranges::sort(secrets_, std::greater(), &std::string::size);
}

Masker::Masker(const std::string& command, const Variables& env) {
  Strings secrets;
  add_secret_values(command, 2, secrets);
  for (const v1::Variable& variable : env) {
    if (holds_secret(variable)) secrets.push_back(variable.value());
  }
  *this = Masker(secrets);
}

std::string Masker::operator()(std::string text) const {
  for (const std::string& secret : secrets_) text = replace_all(text, secret, kMask);
  return text;
}

std::string Masker::line(std::string text) const {
  constexpr std::string_view kCut = "…";
  text = (*this)(std::move(text));
  std::string shown;
  size_t from = 0;
  for (size_t to = 0; (to = text.find(kCut, from)) != std::string::npos; from = to + kCut.size())
    shown.append(mask_ends(text.substr(from, to - from), secrets_)).append(kCut);
  return shown + mask_ends(text.substr(from), secrets_);
}

v1::Launch Masker::operator()(v1::Launch launch) const {
  launch.set_command((*this)(launch.command()));
  mask(*launch.mutable_env(), *this);
  mask(*launch.mutable_before(), *this);
  mask(*launch.mutable_after(), *this);
  return launch;
}

v1::Fault Masker::operator()(v1::Fault fault) const {
  fault.set_cause(line(fault.cause()));
  for (std::string& text : *fault.mutable_output()) text = line(text);
  return fault;
}

}  // namespace sparkd::core
