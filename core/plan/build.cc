#include "core/plan/build.h"

#include <re2/re2.h>

#include "core/plan/images.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

Strings lines_of(std::string text) {
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  Strings lines = split(text, '\n');
  for (std::string& line : lines) line = std::string(trim(line));
  std::erase_if(lines, [](const std::string& it) { return it.empty() || it.starts_with('#'); });
  return lines;
}

std::string with_arguments(std::string text, const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) {
    const RE2 use(fmt::format(R"(\$(\{{{0}(:?-[^}}]*)?\}}|{0}\b))", RE2::QuoteMeta(name)), RE2::Latin1);
    if (!contains(value, "\\")) RE2::GlobalReplace(&text, use, value);
  }
  return text;
}

std::string build_command_start(Strings words) {
  for (std::string& word : words) word = shell_quote(word);
  return "\"$SPARKD_DIR\"/build/build-image " + join(words, " ");
}

}  // namespace

Dockerfile read_dockerfile(const std::string& text, const Strings& arguments) {
  static const RE2 counts_compilers("(?i)(max|build|n|num|make|cargo_build)?_?jobs|cmake_build_parallel_level|nproc");
  static const RE2 git_folder(R"((?i)^(copy|add|run)\b.*[\s="/]\.git([\s,"/]|$))", RE2::Latin1);
  std::map<std::string, std::string> values;
  for (const std::string& it : arguments) values[it.substr(0, it.find('='))] = it.substr(it.find('=') + 1);
  Dockerfile found;
  Strings stages{"scratch"};
  for (const std::string& line : split(replace_all(join(lines_of(text), "\n"), "\\\n", " "), '\n')) {
    found.reads_git = found.reads_git || RE2::PartialMatch(line, git_folder);
    Strings words = words_of(replace_all(line, "\"", ""));
    std::erase_if(words, [](const std::string& it) { return it.starts_with("--"); });
    const std::string instruction = words.size() < 2 ? "" : lower(words[0]);
    for (size_t at = 1; instruction == "arg" && at < words.size(); ++at) {
      const std::string name = words[at].substr(0, words[at].find('='));
      if (name != words[at]) values.try_emplace(name, with_arguments(words[at].substr(name.size() + 1), values));
      if (RE2::FullMatch(name, counts_compilers))
        found.parallelism[name] = values.contains(name) ? to_integer(values.at(name)) : std::nullopt;
    }
    // A Python script within the file has lines that start with `from` too.
    if (instruction != "from" || (words.size() != 2 && (words.size() != 4 || lower(words[2]) != "as"))) continue;
    const std::string image = with_arguments(words[1], values);
    if (!has(stages, lower(image)) && !has(found.bases, image) && check_image_name(image)) found.bases.push_back(image);
    if (words.size() == 4) stages.push_back(lower(words[3]));
  }
  return found;
}

Strings surely_ignored(const std::string& text) {
  Strings patterns;
  for (std::string line : lines_of(text)) {
    while (line.starts_with('/') || line.starts_with("./")) line.erase(0, line.find('/') + 1);
    while (line.ends_with('/')) line.pop_back();
    if (line.starts_with('!')) patterns.clear();
    if (line.empty() || line.starts_with('!')) continue;
    // Docker itself ignores whatever lies deeper than this.
    if (line.starts_with("**/")) patterns.push_back(line.substr(3));
    patterns.push_back(line);
  }
  return patterns;
}

Result<Strings> script_arguments(const Strings& words) {
  Strings kept;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (has(Strings{"--setup", "--no-build"}, word))
      return bad_input(fmt::format("{} is not for a build", word),
                       "leave it out: sparkd knows its nodes, and copies an image to those that need it");
    if (word == "-c" || word.starts_with("--copy-to")) {
      while (at + 1 < words.size() && !words[at + 1].starts_with('-')) ++at;
    } else if (has(Strings{"-t", "--tag", "-j", "--build-jobs", "-u", "--user"}, word)) {
      ++at;
    } else if (word != "--copy-parallel") {
      kept.push_back(word);
    }
  }
  return kept;
}

std::string docker_build_command(const std::string& name, const std::string& origin, const Dockerfile& dockerfile,
                                 bool exact, const Strings& arguments) {
  std::string command = build_command_start({name, origin, "docker"});
  for (const auto& [argument, usual] : dockerfile.parallelism) {
    command += fmt::format(" --build-arg {}=", argument);
    command += exact || usual.value_or(0) < 1
                   ? "\"$SPARKD_BUILD_JOBS\""
                   : fmt::format("\"$((SPARKD_BUILD_JOBS < {0} ? SPARKD_BUILD_JOBS : {0}))\"", *usual);
  }
  for (const std::string& word : arguments) command += " " + shell_quote(word);
  return command;
}

std::string script_build_command(const std::string& name, const std::string& origin, const std::string& key,
                                 const Strings& arguments) {
  Strings words{name, origin, kBuildScript, key};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return build_command_start(words);
}

}  // namespace sparkd::core
