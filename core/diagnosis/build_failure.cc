#include "core/diagnosis/build_failure.h"

#include <re2/re2.h>

#include "core/diagnosis/clues.h"

namespace sparkd::core {
namespace {

struct BuildSymptom {
  const char* pattern;
  const char* remedy;
};

constexpr auto kBuildSymptoms = std::to_array<BuildSymptom>({
    {"^docker: command not found", "install Docker's command-line client on that node"},
    {"permission denied while trying to connect to the [dD]ocker",
     "add the node's user to the `docker` group, with `sudo usermod -aG docker USER`"},
    {"Cannot connect to the Docker daemon", "start it on that node, with `sudo systemctl start docker`"},
    {"requires BuildKit|buildx component is missing|unknown flag: --(output|progress|build-context)",
     "install Docker's buildx plugin on that node"},
    {"(?i)no space left on device",
     "free some of that node's disk, with `docker builder prune` there, `sparkd image prune` or `sparkd model "
     "archive`"},
    {R"(Killed signal terminated|\bKilled$|(?i:cannot allocate memory)|(?:exit|non-zero) code: 137)",
     "a compiler ran out of memory; pass a lower -j, or another --node"},
    {"pull access denied|manifest unknown|manifest for .* not found|failed to resolve source metadata.*(not found|"
     "401|403)",
     "check the name after FROM. For a private image, `docker pull` it on the head"},
    {"Could not resolve host|Temporary failure (resolving|in name resolution)|no such host|Network is unreachable",
     "the build needs the internet; check that node's, or pass `-- --network host`"},
    {"unknown instruction|(?i:dockerfile parse error)", "mend that line of the Dockerfile"},
    {"^Unknown parameter passed", "check `build_args`, or build from a newer clone of the script's repository"},
});

// BuildKit puts the step's number and the time before each line.
std::string without_step(const std::string& line) {
  static const RE2 prefix(R"(^(#\d+ )?(\d+\.\d+ )?\s*)", RE2::Latin1);
  std::string text = printable(line);
  RE2::Replace(&text, prefix, "");
  return truncate_line(std::string(trim(text)));
}

}  // namespace

Error explain_build(const Strings& log, Error ended) {
  static const RE2 classic_step(R"(^Step (\d+/\d+) : (.*))", RE2::Latin1);
  static const RE2 failed_step(R"(^> \[(?:[^\]]* )?(\d+/\d+)\] (.*):$)", RE2::Latin1);
  static const RE2 complaint(R"((?i)(^|\W)(fatal|\w*error)( \w+)?:|^E: |: not found$|No such file or directory)",
                             RE2::Latin1);
  static const RE2 summary("did not complete successfully|returned a non-zero code|^ERROR: failed to (solve|build)",
                           RE2::Latin1);
  std::string step;
  Strings lines;  // Those of the step that has failed. BuildKit repeats its last ten.
  for (const std::string& raw : log) {
    const std::string line = without_step(raw);
    std::string number;
    std::string instruction;
    if (RE2::PartialMatch(line, classic_step, &number, &instruction) ||
        RE2::PartialMatch(line, failed_step, &number, &instruction)) {
      step = fmt::format(" in step {} ({:.80})", number, instruction);
      lines.clear();
    } else if (!line.empty() &&
               !RE2::PartialMatch(line, R"(^(\d+ \||--->|-{6,}$|Dockerfile\S*:\d+$|Removing inter))")) {
      lines.push_back(line);
    }
  }
  const auto blame = [&](const std::string& line, const std::string& remedy) {
    ended.cause = fmt::format("the build has failed{}: {}", step, line);
    ended.remedy = remedy;
    return ended;
  };
  for (const BuildSymptom& symptom : kBuildSymptoms) {
    const RE2 pattern(symptom.pattern, RE2::Latin1);
    const auto found =
        std::ranges::find_if(lines, [&](const std::string& it) { return RE2::PartialMatch(it, pattern); });
    if (found != lines.end()) return blame(*found, symptom.remedy);
  }
  const std::string last = lines.empty() ? ended.cause : lines.back();
  // With no step to blame, the lines are those of the whole build, whose earlier steps may have survived an error.
  if (step.empty()) {
    const auto latest = std::find_if(lines.rbegin(), lines.rend(),
                                     [](const std::string& it) { return RE2::PartialMatch(it, complaint); });
    return blame(latest != lines.rend() ? *latest : last, "");
  }
  std::erase_if(lines, [](const std::string& it) { return RE2::PartialMatch(it, summary); });
  const auto first =
      std::ranges::find_if(lines, [](const std::string& it) { return RE2::PartialMatch(it, complaint); });
  return blame(first != lines.end() ? *first : lines.empty() ? last : lines.back(), "");
}

}  // namespace sparkd::core
