#pragma once

#include <map>
#include <optional>

#include "core/text/text.h"
#include "platform/result.h"

// Reads a build's source, and writes the command of its job. Pure; any thread.
namespace sparkd::core {

inline constexpr const char* kBuildScript = "build-and-copy.sh";

struct Dockerfile {
  Strings bases;                                              // The images after FROM, as far as the arguments tell.
  std::map<std::string, std::optional<int64_t>> parallelism;  // The ARGs that count compilers, with their defaults.
  bool reads_git = false;
};
// `arguments` are those of --build-arg, as NAME=VALUE.
Dockerfile read_dockerfile(const std::string& text, const Strings& arguments);

// Returns the patterns of a .dockerignore that no later line takes back. They are for fnmatch.
Strings surely_ignored(const std::string& text);

// Returns the script's arguments without those that name or copy the image or count its compilers, which is sparkd's
// part.
Result<Strings> script_arguments(const Strings& words);

// The commands are shell text. With `exact`, the user has chosen the parallelism, which then may exceed an ARG's
// default.
std::string docker_build_command(const std::string& name, const std::string& origin, const Dockerfile& dockerfile,
                                 bool exact, const Strings& arguments);
// `key` names the folder in which the script keeps its files between builds.
std::string script_build_command(const std::string& name, const std::string& origin, const std::string& key,
                                 const Strings& arguments);

}  // namespace sparkd::core
